"""Real exports through the model classes, against their training frameworks' detections."""

import pickle
from dataclasses import replace

import numpy as np
import onnx
import pytest
from support.networks import CPU_BACKENDS, assert_tensorrt_rtx_builds, parse, save
from support.parity import assert_parity, expected_by_stem, expected_rows
from support.tiny_models import option_for
from support.yolov5_reference import Reference

from deployrt import ModelError, ModelFormat, PicoDet, YOLOv5, YOLOv8
from deployrt.formats.onnx import OnnxSource
from deployrt.formats.wts import WtsSource

MODELS = [
    (YOLOv5, "yolov5n_trained/model.onnx", 0.45),
    (YOLOv5, "yolov5n_person_trained/model.wts", 0.45),
    (YOLOv8, "yolov8n_trained/model.onnx", 0.7),
    (YOLOv8, "yolov8n_p6_identity_bias/model.onnx", 0.7),
]


def expected_for(shared, model):
    """Rows of class, score and corners, by image."""
    by_stem = expected_by_stem((shared / "models" / model).parent)
    return {shared / "images" / f"{stem}.jpg": rows for stem, rows in by_stem.items()}


def check(model, expected, **tolerances):
    for result, rows in zip(model.batch_predict(list(expected)), expected.values(), strict=True):
        assert assert_parity(result, rows, model.nms, **tolerances).matched


@pytest.mark.parametrize("backend", CPU_BACKENDS)
@pytest.mark.parametrize(("kind", "file", "iou"), MODELS)
def test_detections_equal_the_training_framework(kind, file, iou, backend, shared):
    with kind(shared / "models" / file, option_for(backend)) as model:
        model.nms = replace(model.nms, iou_threshold=iou, multi_label=False)
        check(model, expected_for(shared, file))


@pytest.mark.parametrize("backend", CPU_BACKENDS)
def test_paddle2onnx_gives_the_detections_of_the_paddle_model(backend, shared):
    images = sorted((shared / "images").glob("0000*.jpg"))[:2]
    expected = expected_rows(shared / "models/picodet_s_trained/expected.npz", "batch2")
    with PicoDet(shared / "models/picodet_s_trained_onnx", option_for(backend)) as model:
        check(model, dict(zip(images, expected, strict=True)))


def test_fastdeploys_signature_and_defaults(shared):
    path, image = shared / "models/yolov5n_trained/model.onnx", shared / "images/bus.jpg"
    with YOLOv5(str(path), "", option_for("openvino"), ModelFormat.ONNX) as model:
        nms = model.nms
        assert (nms.score_threshold, nms.iou_threshold, nms.multi_label) == (0.25, 0.5, True)
        result = model.predict(input_image=image, conf_threshold=0.5, nms_iou_threshold=0.5)
        assert result.class_names == ["person"] * 3 + ["bus"]
        with pickle.loads(pickle.dumps(model)) as copy:
            assert copy.predict(image, 0.5) == result


def test_a_contradicting_class_count_stops_before_any_build(shared):
    with pytest.raises(ModelError, match=r"model\.24\.m\.0\.weight holds 1152 .* needs 16320"):
        YOLOv5(shared / "models/yolov5n_person_trained/model.wts", num_classes=80)


@pytest.fixture
def yolov5n(shared):
    return onnx.load(shared / "models/yolov5n_trained/model.onnx")


@pytest.fixture
def bus(shared):
    path = shared / "images/bus.jpg"
    return {path: expected_for(shared, "yolov5n_trained/model.onnx")[path]}


def extend(proto, outputs, nodes, inputs="float[1, 3, 640, 640] images"):
    """Give an export other ends, with nodes written as text."""
    ends = parse(f"g ({inputs}) => ({outputs}) {{ {nodes} }}").graph
    for side in ("input", "output"):
        proto.graph.ClearField(side)
        getattr(proto.graph, side).extend(getattr(ends, side))
    proto.graph.node.extend(ends.node)
    return proto


CANDIDATES = """
    box, object, classes = Split <axis=2, split=[4, 1, 80]> (output0)
    by_anchor = Mul(object, classes)
"""
SELECT = """
    centre, extent = Split <axis=2> (box)
    half = Constant <value=float {0.5}> ()
    reach = Mul(extent, half)
    low = Sub(centre, reach)
    high = Add(centre, reach)
    corners = Concat <axis=2> (low, high)
    by_class = Transpose <perm=[0, 2, 1]> (by_anchor)
    most = Constant <value=int64[1] {100}> ()
    iou = Constant <value=float[1] {0.45}> ()
    least = Constant <value=float[1] {0.25}> ()
    picked = NonMaxSuppression(corners, by_class, most, iou, least)
    image, label, anchor = Split <axis=1> (picked)
    place = Concat <axis=1> (image, anchor)
    kept = GatherND(corners, place)
    flat = GatherND(by_class, picked)
    score = Unsqueeze <axes=[1]> (flat)
    image_number = Cast <to=1> (image)
    label_number = Cast <to=1> (label)
"""
WITH_NMS = {
    "indexed": (
        "float[M, 7] rows",
        SELECT + "rows = Concat <axis=1> (image_number, kept, label_number, score)",
    ),
    "padded": (
        "float[1, K, 6] padded",
        SELECT
        + """rows = Concat <axis=1> (kept, score, label_number)
        room = Constant <value=int64[4] {0, 0, 20, 0}> ()
        longer = Pad(rows, room)
        padded = Unsqueeze <axes=[0]> (longer)""",
    ),
    "plugin": (
        "int32[1, 1] n, float[1, 100, 4] b, float[1, 100] s, int32[1, 100] c",
        """n, b, s, c = EfficientNMS_TRT <box_coding=1, score_threshold=0.25, iou_threshold=0.45,
            max_output_boxes=100> (box, by_anchor)""",
    ),
}


@pytest.mark.parametrize("backend", CPU_BACKENDS)
@pytest.mark.parametrize("form", WITH_NMS)
def test_exports_that_hold_nms(form, backend, yolov5n, bus, tmp_path):
    outputs, nodes = WITH_NMS[form]
    path = save(extend(yolov5n, outputs, CANDIDATES + nodes), tmp_path / "model.onnx")
    with YOLOv5(path, option_for(backend)) as model:
        check(model, bus)
        assert len(model.predict(*bus, conf_threshold=0.7)) == 2
        assert len(model.predict(np.zeros((9, 9, 3), np.uint8))) == 0


@pytest.mark.parametrize("backend", CPU_BACKENDS)
def test_fp16_inputs_and_outputs(backend, yolov5n, bus, tmp_path):
    nodes = "images = Cast <to=1> (x) y = Cast <to=10> (output0)"
    extend(yolov5n, "float16[1, 25200, 85] y", nodes, "float16[1, 3, 640, 640] x")
    with YOLOv5(save(yolov5n, tmp_path / "model.onnx"), option_for(backend)) as model:
        # FP16 holds these coordinates to a quarter of a pixel, and the photo is 1.7 times larger.
        check(model, bus, box_tolerance=1)


@pytest.mark.parametrize("backend", CPU_BACKENDS)
def test_dynamic_shapes_run_at_the_size_asked_for(backend, tmp_path):
    # One box, of the input's size and centred on it.
    proto = parse(
        """g (float[N, 3, H, W] images) => (float[N, 5, A] y) {
            shape = Shape(images)
            picks = Constant <value=int64[1, 5, 1] {3, 2, 3, 2, 1}> ()
            sizes = Gather(shape, picks)
            numbers = Cast <to=1> (sizes)
            factors = Constant <value=float[1, 5, 1] {0.5, 0.5, 0.5, 0.5, 0.25}> ()
            row = Mul(numbers, factors)
            bright = ReduceMax <axes=[1, 2, 3], keepdims=0> (images)
            axes = Constant <value=int64[2] {1, 2}> ()
            gain = Unsqueeze(bright, axes)
            y = Mul(row, gain)
        }"""
    )
    white = np.full((32, 64, 3), 255, np.uint8)
    with YOLOv8(save(proto, tmp_path / "m.onnx"), option_for(backend), size=(64, 128)) as model:
        for result in model.batch_predict([white] * 3):
            np.testing.assert_allclose(result.boxes, [[16, 8, 48, 24]], atol=1e-4)


@pytest.mark.parametrize("release", ["v1.0", "v3.1", "v7.0-p6"])
def test_tensorrt_rtx_builds_wts_graphs(release, tmp_path):
    reference = Reference(release)
    reference(np.zeros((1, 3, 64, 64)))
    source = WtsSource(reference.write(tmp_path / "model.wts"), size=64)
    assert_tensorrt_rtx_builds(source, [(batch, 3, 64, 64) for batch in (1, 1, 4)])


@pytest.mark.parametrize("folder", ["yolov5n_trained", "yolov8n_p6_identity_bias"])
def test_tensorrt_rtx_builds_onnx_exports(folder, shared):
    assert_tensorrt_rtx_builds(OnnxSource(shared / "models" / folder / "model.onnx"))
