"""Detectors and classifiers of a layer or two, with the ends that PyTorch's exporters give."""

import json

import numpy as np
import onnx
from support.classifiers import COLOURS, tiny_classifier
from support.graphs import parse

QUERIES, CLASSES = 4, 3
PROCESSOR = {"image_processor_type": "ViTImageProcessor", "size": {"height": 16, "width": 16}}
_QUERIES = """
    picked = GridSample({image}, grid) features = Reshape(picked, by_query)
    raw = MatMul(features, to_boxes) {boxes} = Sigmoid(raw) {logits} = MatMul(features, to_classes)
"""
# By form: the inputs, the outputs, the names of the image, boxes and logits, and the last nodes.
_FORMS = {
    "transformers": (
        "float[N,3,H,W] pixel_values",
        "float[N,Q,3] logits, float[N,Q,4] pred_boxes",
        ("pixel_values", "pred_boxes", "logits"),
        "",
    ),
    "rfdetr": (
        "float[1,3,16,16] input",
        "float[1,4,4] dets, float[1,4,3] labels",
        ("input", "dets", "labels"),
        "",
    ),
    "scores": (
        "float[1,3,16,16] images",
        "float[1,4,7] y",
        ("images", "b", "l"),
        "s = Sigmoid(l) y = Concat<axis=2>(b, s)",
    ),
    "rows": (
        "float[1,3,16,16] images",
        "float[1,4,6] y",
        ("images", "b", "l"),
        "s = Sigmoid(l) best, ids = TopK(s, one) id = Cast<to=1>(ids)"
        " y = Concat<axis=2>(b, best, id)",
    ),
}


def write_detr(path, form, **metadata):
    inputs, outputs, (image, boxes, logits), ending = _FORMS[form]
    nodes = _QUERIES.format(image=image, boxes=boxes, logits=logits)
    random = np.random.default_rng(0)
    model = parse(
        f"({inputs}) => ({outputs}) {{ {nodes} {ending} }}",
        16,
        grid=np.float32(random.uniform(-0.8, 0.8, (1, QUERIES, 2, 2))),
        by_query=[1, QUERIES, 6],
        one=[1],
        to_boxes=np.float32(random.normal(size=(6, 4))),
        to_classes=np.float32(random.normal(size=(6, CLASSES))),
    )
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def write_yolox(path, size=(64, 96), strides=(8, 16, 32), decoded=False, free=False):
    """With ``decoded``, the same network with the decoding that its exporter can add."""
    levels = " ".join(
        f"""c{s} = Conv<strides=[{s},{s}]>(images, w{s}) b{s}, l{s} = Split<axis=1>(c{s}, widths)
        s{s} = Sigmoid(l{s}) j{s} = Concat<axis=1>(b{s}, s{s}) f{s} = Reshape(j{s}, flat)"""
        for s in strides
    )
    ending = """xy, wh, rest = Split<axis=2>(rows, fields) moved = Add(xy, cells) grown = Exp(wh)
        centre = Mul(moved, steps) sides = Mul(grown, steps)
        y = Concat<axis=2>(centre, sides, rest)"""
    cells = [(x, y, s) for s in strides for y in range(size[0] // s) for x in range(size[1] // s)]
    sides, count = ("H,W", "A") if free else (f"{size[0]},{size[1]}", len(cells))
    filters = {s: np.random.default_rng(s).normal(size=(8, 3, s, s)) / (200 * s) for s in strides}
    model = parse(
        f"""(float[1,3,{sides}] images) => (float[1,{count},8] y) {{ {levels}
            all = Concat<axis=2>({", ".join(f"f{s}" for s in strides)})
            rows = Transpose<perm=[0,2,1]>(all) {ending if decoded else "y = Identity(rows)"} }}""",
        widths=[4, 4],
        fields=[2, 2, 4],
        flat=[0, 8, -1],
        cells=np.float32(cells)[:, :2].copy(),
        steps=np.float32(cells)[:, 2:].copy(),
        **{f"w{s}": np.float32(weights) for s, weights in filters.items()},
    )
    onnx.save(model, path)
    return path


def with_configs(folder, config, processor=PROCESSOR):
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder


def write_classifier(folder, image="input", last="Identity", output="y", **metadata):
    path = tiny_classifier(folder, config=None, last=last, name=image) / "model.onnx"
    model = onnx.load(path)
    model.graph.node[-2].output[0] = model.graph.node[-1].input[0] = "product"
    model.graph.node[-1].output[0] = model.graph.output[0].name = output
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def transformers_classifier(folder, processor=PROCESSOR, **config):
    write_classifier(folder, "pixel_values", output="logits")
    config = {"model_type": "vit", "id2label": dict(enumerate(COLOURS)), **config}
    return with_configs(folder, config, processor)
