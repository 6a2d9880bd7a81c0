"""Each family's real graph. There is no TensorRT 8.2 here, so its exports' structure is checked."""

from functools import cache

import cv2
import numpy as np
import onnx
import pytest
from support import small_detr
from support.exports import feeds_for, kept_rows, padded_rows
from support.graphs import run
from support.parity import assert_parity

import deployrt
from deployrt.export import export_model
from deployrt.graph.adapt import adapt
from deployrt.graph.opset import convert_opset
from deployrt.graph.serialize import to_bytes
from deployrt.graph.target import Target
from deployrt.ops.nms import reference
from deployrt.ops.nms.candidates import view_candidates
from deployrt.vision.loader import load_spec

PPYOLOE, PPYOLO, P6 = "ppyoloe_small", "ppyolo_dcn_small", "yolov8n_p6_identity_bias"
PICODET, V5, V8, WTS = (
    "picodet_s_trained",
    "yolov5n_trained",
    "yolov8n_trained",
    "yolov5n_person_trained",
)
DETR = "detr"
# Of those that onnx-tensorrt lists as supported at opset 13, the ones that detectors have use for.
PARSED_BY_8_2 = {
    *("Abs", "Add", "And", "ArgMax", "AveragePool", "Cast", "Clip", "Concat", "Conv", "Div"),
    *("Equal", "Exp", "Expand", "Floor", "Gather", "GatherElements", "GlobalAveragePool"),
    *("Greater", "HardSigmoid", "LeakyRelu", "Less", "Log", "MatMul", "Max", "MaxPool", "Min"),
    *("Mul", "Pow", "Range", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum", "Relu"),
    *("Reshape", "Resize", "Shape", "Sigmoid", "Sin", "Slice", "Softmax", "Split", "Sqrt"),
    *("Squeeze", "Sub", "TopK", "Transpose", "Unsqueeze", "Where"),
}


@pytest.fixture(scope="module")
def photo(shared):
    return cv2.imread(str(shared / "images" / "000000014439.jpg"))


@pytest.fixture(scope="module")
def family(shared, photo, tmp_path_factory):
    """A model's spec, its inputs for the photo, and its outputs before the passes."""

    @cache
    def prepare(name):
        is_detr = name == DETR
        folder = (
            small_detr.write(tmp_path_factory.mktemp(name)) if is_detr else shared / "models" / name
        )
        spec = load_spec(folder)
        feeds, graph = feeds_for(spec, photo), spec.store.source.to_onnx()
        if name == PPYOLO:
            convert_opset(graph, 19)  # Where ONNX Runtime has its own DeformConv.
        return spec, feeds, run(graph, feeds)

    return prepare


def detections(spec, outputs, settings):
    return kept_rows(reference.nms(view_candidates(spec.decoder.layout, outputs, 0), settings))


def assert_same_candidates(spec, outputs, expected):
    actual, wanted = (view_candidates(spec.decoder.layout, each, 0) for each in (outputs, expected))
    same = ~cut_on_one_side(actual, wanted) if spec.family == "PPYOLO" else slice(None)
    np.testing.assert_allclose(actual.scores[:, same], wanted.scores[:, same], atol=1e-4, rtol=0)
    np.testing.assert_allclose(
        actual.boxes[same], wanted.boxes[same], atol=0.01 * pixel(spec), rtol=0
    )


def cut_on_one_side(*sides):
    """PP-YOLO zeroes an anchor whose confidence is below 0.01. Three of this photo's 22,743 lie
    within 1e-6 of that, so the CPU's rounding decides them."""
    first, second = (~side.boxes.any(axis=1) & ~side.scores.any(axis=0) for side in sides)
    cut = first ^ second
    assert cut.sum() <= 3 and all((side.scores[:, cut] <= 0.01).all() for side in sides)
    return cut


def pixel(spec):
    return 1 / 640 if spec.decoder.space == "unit" else 1


def assert_fits_8_2(model):
    onnx.checker.check_model(model, full_check=True)
    assert [(opset.domain, opset.version <= 13) for opset in model.opset_import] == [("", True)]
    assert {node.op_type for node in model.graph.node} <= PARSED_BY_8_2
    assert not computed_parameters(model)


def computed_parameters(model):
    initializers = {tensor.name for tensor in model.graph.initializer}
    convolutions = [node for node in model.graph.node if node.op_type == "Conv"]
    return [name for node in convolutions for name in node.input[1:] if name not in initializers]


@pytest.mark.parametrize("name", [P6, PPYOLOE, PPYOLO, DETR])
def test_the_8_2_export_has_the_structure_and_the_outputs(family, name, tmp_path):
    spec, feeds, expected = family(name)
    done = export_model(spec, tmp_path / "a.onnx", "tensorrt-8.2")
    model = onnx.load(done.model_file)
    assert_fits_8_2(model)
    assert any(node.op_type == "Shape" for node in model.graph.node) == (name == DETR)
    assert_same_candidates(spec, run(done.model_file, feeds), expected)


def test_biases_behind_identity_nodes_are_repaired_at_load_too(shared):
    path = shared / "models" / P6 / "model.onnx"
    assert len(computed_parameters(onnx.load(path))) == 6
    assert not computed_parameters(onnx.load_from_string(load_spec(path).store.onnx(Target())))


@pytest.mark.parametrize(("name", "opset"), [(V8, 22), (PPYOLO, 20), (DETR, 18)])
def test_a_new_opset_comes_down_to_13(family, name, opset):
    spec, feeds, expected = family(name)
    model = spec.store.source.to_onnx()
    convert_opset(model, opset)
    data = to_bytes(adapt(model, Target(max_opset=13)))
    assert onnx.load_from_string(data).opset_import[0].version == 13
    assert_same_candidates(spec, run(data, feeds), expected)


@pytest.mark.parametrize("name", [PPYOLOE, PPYOLO, PICODET, V5, V8, WTS, DETR])
def test_the_fp16_graph_is_half_the_size_and_close(family, name, tmp_path):
    spec, feeds, expected = family(name)
    done = export_model(spec, tmp_path / "a.onnx", "tensorrt-11", fp16=True)
    assert done.precision == "fp16"
    graph = onnx.load(done.model_file).graph
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    wide = [
        n
        for n in graph.node
        if n.op_type == "Conv" and types[n.input[1]] != onnx.TensorProto.FLOAT16
    ]
    assert len(wide) <= 3  # The layers that decode distances.
    assert {tensor.dtype for tensor in (*done.inputs, *done.outputs)} == {"float32"}
    if name in (PPYOLOE, V8):
        assert done.model_file.stat().st_size < 0.52 * len(spec.store.onnx(Target()))

    actual, wanted = (
        view_candidates(spec.decoder.layout, y, 0) for y in (run(done.model_file, feeds), expected)
    )
    scores, wanted_scores = (
        c.scores * (1 if c.objectness is None else c.objectness) for c in (actual, wanted)
    )
    np.testing.assert_allclose(scores, wanted_scores, atol=0.02)
    best = np.argsort(-wanted_scores.max(axis=0))[:100]
    np.testing.assert_allclose(
        actual.boxes[best], wanted.boxes[best], atol=2 * pixel(spec), rtol=0.01
    )
    assert_parses(done.model_file)


def assert_parses(path):
    trt = pytest.importorskip("tensorrt_rtx")
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, logger)
    assert parser.parse(path.read_bytes()), parser.get_error(0)
    return [network.get_output(index).name for index in range(network.num_outputs)]


@pytest.mark.parametrize("name", [PPYOLO, V5, DETR])
def test_nms_in_onnx_operators_finds_the_models_detections(family, name, tmp_path):
    spec, feeds, expected = family(name)
    threshold = {DETR: 0.05, PPYOLO: 0.05}.get(name)
    done = export_model(spec, tmp_path / "a.onnx", "tensorrt-11", "onnx", conf_threshold=threshold)
    wanted = detections(spec, expected, done.nms)
    assert len(wanted) > 1
    assert_parity(padded_rows(run(done.model_file, feeds)), wanted, done.nms, 1e-4, 0.01)
    assert assert_parses(done.model_file) == [output.name for output in done.outputs]


def test_matrix_nms_for_the_nano_needs_only_plain_operators(family, tmp_path):
    spec, _, _ = family(PPYOLO)
    done = export_model(spec, tmp_path / "a.onnx", "tensorrt-8.2", "onnx", device="jetson-nano")
    assert_fits_8_2(onnx.load(done.model_file))
    assert done.nms.method == "matrix"
    assert "best 1000 candidates" in done.notes[0]


@pytest.mark.parametrize(
    ("name", "nms"),
    [(PPYOLOE, "trt-plugin"), (PPYOLO, "none"), (WTS, "onnx"), (DETR, "onnx")],
)
def test_the_pair_loads_back_as_the_same_detector(family, photo, name, nms, tmp_path):
    spec, _, _ = family(name)
    done = export_model(spec, tmp_path / "a.onnx", "tensorrt-8.2", nms)
    option = deployrt.RuntimeOption()
    option.use_ort_backend()
    images = [photo, photo[:300, :500]] if name in (WTS, DETR) else [photo]
    with getattr(deployrt, spec.family).from_spec(spec, option) as original:
        expected = original.batch_predict(images, conf_threshold=0.05)
    with deployrt.load(done.model_file, None if name == PPYOLOE else option) as loaded:
        assert (type(loaded), loaded.labels) == (type(original), original.labels)
        results = loaded.batch_predict(images, conf_threshold=0.05)
    for actual, wanted in zip(results, expected, strict=True):
        rows = np.column_stack([wanted.label_ids, wanted.scores, wanted.boxes])
        assert assert_parity(actual, rows, loaded.nms).matched > 0
