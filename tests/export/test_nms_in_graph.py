from dataclasses import replace

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.exports import IMAGE, crowd, feeds_for, given_outputs, kept_rows, padded_rows
from support.graphs import noise, parse, run, seeded

from deployrt.errors import OptionError
from deployrt.export import export_model
from deployrt.formats.onnx import OnnxSource
from deployrt.formats.store import ModelStore
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import Letterbox, Permute
from deployrt.ops.nms import reference
from deployrt.ops.nms.candidates import view_candidates
from deployrt.ops.nms.settings import NmsSettings
from deployrt.vision.detection.decoder import BoxDecoder
from deployrt.vision.pipeline.spec import ModelSpec

LAYOUTS = ["boxes_scores", "boxes_then_scores", "yolov5", "yolov8"]
SETTINGS = st.builds(
    NmsSettings,
    method=st.sampled_from(["hard", "matrix", "none"]),
    score_threshold=st.sampled_from([0, 0.3, 0.9, 1.0]),
    iou_threshold=st.sampled_from([0.2, 0.6]),
    nms_top_k=st.sampled_from([-1, 1, 4, 10000]),
    keep_top_k=st.sampled_from([-1, 3, 300]),
    normalized=st.booleans(),
    background_label=st.sampled_from([-1, 0]),
    multi_label=st.booleans(),
    post_threshold=st.sampled_from([0.01, 0.25]),
    gaussian=st.booleans(),
)


def in_layout(layout, boxes, scores):
    by_anchor = scores.transpose(0, 2, 1)
    centred = np.dstack([(boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]])
    return {
        "boxes_scores": [boxes, scores],
        "boxes_then_scores": [np.dstack([boxes, by_anchor])],
        "yolov5": [np.dstack([centred, np.sqrt(by_anchor[:, ::-1, :1]), by_anchor])],
        "yolov8": [np.dstack([centred, by_anchor]).transpose(0, 2, 1)],
    }[layout]


@seeded(60)
@given(SETTINGS, st.sampled_from(LAYOUTS), st.integers(1, 3), st.integers(1, 20), st.data())
def test_onnx_operators_equal_our_nms(tmp_path_factory, settings, layout, classes, anchors, data):
    boxes, scores = crowd(3, classes, anchors, seed=data.draw(st.integers(0, 99)))
    scores[1] = 0  # A blank frame between two others.
    arrays = in_layout(layout, boxes, scores)
    spec = given_outputs(
        layout, arrays, settings, opset=data.draw(st.sampled_from([9, 11, 13, 17]))
    )
    path = tmp_path_factory.getbasetemp() / "nms.onnx"
    target = data.draw(st.sampled_from(["onnxruntime", "tensorrt-8.2"]))
    export_model(spec, path, target, "onnx", batch_size=3)
    onnx.checker.check_model(path, full_check=True)
    outputs = run(path, feeds_for(spec, *[IMAGE] * 3))
    for image in range(3):
        expected = kept_rows(reference.nms(view_candidates(layout, arrays, image), settings))
        np.testing.assert_allclose(padded_rows(outputs, image), expected, atol=1e-5)


def test_an_open_batch_and_size_clamp_to_the_fewest_anchors(tmp_path):
    model = parse(
        """(float[N,3,H,W] images) => (float[N,6,A] out) {
            cells = Conv<strides=[8,8]>(images, w) size = Abs(cells) out = Reshape(size, flat) }""",
        w=noise(6, 3, 8, 8) / 4000,
        flat=[0, 0, -1],
    )
    spec = ModelSpec(
        "YOLOv8",
        ModelStore(OnnxSource(model.SerializeToString())),
        Preprocessing((Letterbox((64, 64), mini_pad=True), Permute())),
        BoxDecoder("yolov8", ("out",), "network"),
        NmsSettings(),
    )
    done = export_model(spec, tmp_path / "a.onnx", "tensorrt-10", "onnx", batch_size=-1)
    (height, width), _, _ = spec.preprocessing.canvas_range()
    assert done.nms.keep_top_k == 2 * (height // 8) * (width // 8) < 128
    assert done.trtexec[-1] == "--maxShapes=images:8x3x64x64"
    for shape in [(2, 20, 64, 3), (1, 64, 64, 3)]:
        feeds = feeds_for(spec, *np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))
        kept = reference.nms(view_candidates("yolov8", run(model, feeds), -1), done.nms)
        assert len(kept.scores) > 2
        np.testing.assert_allclose(padded_rows(run(done.model_file, feeds), -1), kept_rows(kept))


def test_matrix_nms_decays_where_hard_nms_would_drop(tmp_path):
    boxes = np.float32([[[0, 0, 10, 10], [0, 0, 10, 6]]])  # IoU 0.6
    spec = given_outputs("boxes_scores", [boxes, np.float32([[[0.9, 0.8]]])], NmsSettings("matrix"))
    path = tmp_path / "a.onnx"

    def scores():
        return padded_rows(run(path, feeds_for(spec, IMAGE)))[:, 1]

    export_model(spec, path, nms="onnx")
    assert scores() == pytest.approx([0.9, 0.32])
    with pytest.raises(OptionError, match=r"matrix NMS.*--hard-nms"):
        export_model(spec, path, "tensorrt-10", "trt-plugin")
    done = export_model(spec, path, nms="onnx", hard_nms=True)
    assert scores() == pytest.approx([0.9])
    assert done.nms.method == "hard"
    assert "Replaced matrix NMS by hard NMS" in done.notes[0]


def export_plugin(tmp_path, settings, anchors, target, **options):
    spec = given_outputs("boxes_scores", crowd(1, 3, anchors), settings)
    done = export_model(spec, tmp_path / "a.onnx", target, "trt-plugin", **options)
    onnx.checker.check_model(done.model_file, full_check=True)
    graph = onnx.load(done.model_file).graph
    node = graph.node[-1]
    assert list(node.output) == [value.name for value in graph.output]
    shapes = {v.name: [d.dim_value for d in v.type.tensor_type.shape.dim] for v in graph.value_info}
    fields = {field.name: onnx.helper.get_attribute_value(field) for field in node.attribute}
    return done, node.op_type, fields, [shapes[name] for name in node.input]


def assert_fields(fields, **expected):
    """TensorRT's plugins abort on a field of the wrong type."""
    expected |= {"plugin_version": b"1", "plugin_namespace": b""}
    assert {k: (type(v), v) for k, v in fields.items()} == {
        k: (type(v), v) for k, v in expected.items()
    }


@pytest.mark.parametrize(
    ("wanted", "anchors", "device", "top_k", "keep"),
    [
        (10000, 8400, None, 4096, 1200),
        (-1, 8400, None, 4096, 1200),
        (10000, 8400, "jetson-nano", 1000, 1000),
        (1000, 756, None, 756, 756),
        (2000, 8400, None, 2000, 1200),
    ],
)
def test_batched_nms_stays_within_its_limits(
    tmp_path, caplog, wanted, anchors, device, top_k, keep
):
    settings = NmsSettings("hard", 0, 1, wanted, 1200, normalized=False)
    done, op, fields, shapes = export_plugin(
        tmp_path, settings, anchors, "tensorrt-8.2", device=device
    )
    assert (op, shapes) == ("BatchedNMSDynamic_TRT", [[1, anchors, 1, 4], [1, anchors, 3]])
    assert_fields(
        fields,
        shareLocation=1,
        backgroundLabelId=-1,
        numClasses=3,
        topK=top_k,
        keepTopK=keep,
        scoreThreshold=0.0,
        iouThreshold=1.0,
        isNormalized=0,
        clipBoxes=0,
        scoreBits=16,
        caffeSemantics=1,
    )
    assert (done.nms.nms_top_k, done.nms.keep_top_k) == (top_k, keep)
    assert len(done.notes) == (top_k != wanted) + (keep != 1200)
    assert all(f" to {top_k}, " in note for note in done.notes)
    assert caplog.messages == list(done.notes)


@pytest.mark.parametrize(
    ("target", "options", "limit"),
    [
        ("tensorrt-10", {}, 5000),
        ("tensorrt-11", {}, 5000),
        ("tensorrt-8.2", {"plugin": "efficient", "device": "jetson-nano"}, 2000),
    ],
)
def test_efficient_nms_says_what_it_does_otherwise(tmp_path, target, options, limit):
    settings = NmsSettings("hard", 0.25, 0.5, 1000, -1, normalized=False, eta=0.9)
    done, op, fields, shapes = export_plugin(tmp_path, settings, 8400, target, **options)
    assert (op, shapes) == ("EfficientNMS_TRT", [[1, 8400, 4], [1, 8400, 3]])
    assert_fields(
        fields,
        score_threshold=0.25,
        iou_threshold=0.5,
        max_output_boxes=limit,
        background_class=-1,
        score_activation=0,
        box_coding=0,
    )
    assert [output.dtype for output in done.outputs] == ["int32", "float32", "float32", "int32"]
    for words in (f"best {limit} candidates", "nms_top_k 1000 is dropped", "one pixel", "eta 0.9"):
        assert words in " ".join(done.notes)


@pytest.mark.parametrize("plugin", ["batched", "efficient"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_plugin_is_fed_the_models_candidates(tmp_path, layout, plugin):
    """The plugin cannot run here. The ONNX reader cuts it off, and our NMS runs in its place."""
    arrays = in_layout(layout, *crowd(2, 3, 12))
    settings = NmsSettings(keep_top_k=12, background_label=1, multi_label=False)
    spec, path = given_outputs(layout, arrays, settings), tmp_path / "a.onnx"
    export_model(spec, path, "tensorrt-8.5", "trt-plugin", plugin=plugin, batch_size=2)
    source = OnnxSource(path)
    outputs = run(source.to_onnx(), feeds_for(spec, IMAGE, IMAGE))
    actual = reference.nms(
        view_candidates("boxes_scores", outputs, 1), source.describe().nms.settings
    )
    expected = reference.nms(view_candidates(layout, arrays, 1), settings)
    assert len(expected.scores) > 2
    np.testing.assert_allclose(kept_rows(actual), kept_rows(expected), atol=1e-5)


@pytest.mark.parametrize("method", ["hard", "matrix", "none"])
def test_top_k_operators_stay_within_tensorrts_limit(tmp_path, method):
    settings = NmsSettings(method, nms_top_k=5000, keep_top_k=-1)
    spec = given_outputs("boxes_scores", crowd(1, 2, 8400), settings)
    done = export_model(spec, tmp_path / "a.onnx", "tensorrt-8.5", "onnx")
    graph = onnx.load(done.model_file).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    assert [constants[n.input[1]].item() for n in graph.node if n.op_type == "TopK"] == [3840] * 2
    assert any("keep_top_k from unlimited to 3840" in note for note in done.notes)


def test_onnx_runtime_needs_no_clamping(tmp_path):
    spec = given_outputs("boxes_scores", crowd(1, 2, 8400), NmsSettings(nms_top_k=5000))
    done = export_model(spec, tmp_path / "a.onnx", nms="onnx")
    assert (done.nms, done.notes) == (spec.settings, ())


def test_a_model_without_nms_gets_no_plugin(tmp_path):
    spec = given_outputs("boxes_scores", crowd(1, 2, 5), NmsSettings("none", 0.5, keep_top_k=5))
    done = export_model(spec, tmp_path / "a.onnx", "tensorrt-8.5", "trt-plugin")
    assert len(padded_rows(run(done.model_file, feeds_for(spec, IMAGE)))) == 5
    assert "needs no NMS" in done.notes[0]


def test_given_thresholds_replace_the_models(tmp_path):
    spec = given_outputs("boxes_scores", crowd(1, 2, 9))
    done = export_model(
        spec,
        tmp_path / "a.onnx",
        conf_threshold=0.1,
        nms_iou_threshold=0.3,
        nms_top_k=5,
        keep_top_k=4,
    )
    changes = {"score_threshold": 0.1, "iou_threshold": 0.3, "nms_top_k": 5, "keep_top_k": 4}
    assert done.nms == replace(spec.settings, **changes)
