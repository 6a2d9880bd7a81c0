"""Made-up detectors whose candidates a test chooses, and running exported files directly."""

import numpy as np
import onnx
from support.graphs import declared, parse

from deployrt.formats.onnx import OnnxSource
from deployrt.formats.store import ModelStore
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import Permute, Resize
from deployrt.ops.nms.settings import NmsSettings
from deployrt.vision.detection.decoder import BoxDecoder
from deployrt.vision.pipeline.inputs import Inputs
from deployrt.vision.pipeline.spec import ModelSpec

IMAGE = np.zeros((4, 4, 3), np.uint8)


def given_outputs(layout, arrays, nms=None, opset=13, steps="", batch="N", file=None, **constants):
    """A detector whose outputs on black images are ``arrays``. ``steps`` may define "also"."""
    names = [f"out{index}" for index in range(len(arrays))]
    results = [declared(n, (batch, *a.shape[1:])) for n, a in zip(names, arrays, strict=True)]
    results += ["float[?] also"] * bool(steps)
    model = parse(
        f"""(float[{batch},3,4,4] images) => ({", ".join(results)}) {{
            zero = ReduceMax<axes=[1,2,3]>(images) offset = Reshape(zero, column) {steps}
            {" ".join(f"{name} = Add(offset, {name}_data)" for name in names)} }}""",
        opset,
        column=[-1, 1, 1],
        **{f"{name}_data": array for name, array in zip(names, arrays, strict=True)},
        **constants,
    )
    if file:
        onnx.save(model, file)
    return ModelSpec(
        "YOLOv8",
        ModelStore(OnnxSource(file or model.SerializeToString())),
        Preprocessing((Resize((4, 4), keep_ratio=False), Permute())),
        BoxDecoder(layout, tuple(names), "network"),
        nms or NmsSettings(),
        ("cat", "犬", "no"),
    )


def crowd(images, classes, anchors, seed=0):
    """Boxes that overlap, some of them exactly, and scores that all differ."""
    random = np.random.default_rng(seed)
    corner = random.uniform(0, 12, (images, anchors, 2))
    boxes = np.dstack([corner, corner + random.uniform(4, 12, corner.shape)]).astype(np.float32)
    boxes[:, -1] = boxes[:, 0]
    count = images * classes * anchors
    scores = (random.permutation(count) + 0.5) / count
    return boxes, scores.reshape(images, classes, anchors).astype(np.float32)


def feeds_for(spec, *images):
    inputs, preprocessing = Inputs(spec), spec.preprocessing
    feeds = {inputs.image.name: np.stack([preprocessing.run(image) for image in images])}
    places = [preprocessing.geometry(*image.shape[:2]) for image in images]
    for tensor in inputs.sizes:
        feeds[tensor.name] = np.float32([getattr(place, tensor.name) for place in places])
    return feeds


def padded_rows(outputs, image=0):
    """Class, score and corners from an export's four outputs, whose padding must be zero."""
    counts, boxes, scores, classes = (output[image] for output in outputs)
    rows = np.column_stack([classes, scores, boxes])
    assert not rows[counts[0] :].any()
    return rows[: counts[0]]


def kept_rows(kept):
    return np.column_stack([kept.labels, kept.scores, kept.boxes])
