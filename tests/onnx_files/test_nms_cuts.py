import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import onnx
import pytest
from support.networks import parse, run_onnx, run_source

from deployrt.formats.onnx import OnnxSource
from deployrt.ops.nms.candidates import view_candidates
from deployrt.ops.nms.reference import nms
from deployrt.ops.nms.settings import NmsSettings

CONVERT = """
import sys, paddle, paddle2onnx
from paddle.static import InputSpec

class Net(paddle.nn.Layer):
    def __init__(self, background, normalized):
        super().__init__()
        self.background, self.normalized = background, normalized
        one = paddle.nn.initializer.Constant(1)
        self.gain = self.create_parameter([1], default_initializer=one)

    def forward(self, boxes, scores):
        rows, index, counts = paddle._C_ops.multiclass_nms3(
            boxes * self.gain, scores, None, 0.25, 30, 12, 0.5, self.normalized, 1, self.background
        )
        return rows, counts, index

inputs = [InputSpec([-1, 40, 4], name="boxes"), InputSpec([-1, 3, 40], name="scores")]
for background, normalized in ((-1, True), (2, False), (0, True)):
    base = f"{sys.argv[1]}/{background}"
    net = paddle.jit.to_static(Net(background, normalized), inputs, full_graph=True)
    paddle.jit.save(net, base)
    paddle2onnx.export(f"{base}.json", f"{base}.pdiparams", f"{base}.onnx", 13, optimize_tool=None)
"""


def candidates(batch=1):
    random = np.random.default_rng(3)
    corner = random.uniform(0, 8, (batch, 40, 2))
    boxes = np.concatenate([corner, corner + random.uniform(2, 6, corner.shape)], 2)
    return boxes.astype(np.float32), random.random((batch, 3, 40), np.float32)


def source_of(proto):
    return OnnxSource(proto.SerializeToString())


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    """What paddle2onnx 2 writes for Paddle's NMS. It may abort, so it gets its own process."""
    if not all(map(find_spec, ("paddle", "paddle2onnx"))):
        pytest.skip("paddle2onnx is not installed")
    folder = tmp_path_factory.mktemp("paddle2onnx")
    (folder / "convert.py").write_text(CONVERT)
    subprocess.run([sys.executable, "convert.py", folder], check=True, cwd=folder)
    return folder


@pytest.mark.parametrize(("background", "normalized"), [(-1, True), (2, False)])
def test_the_tail_of_paddle2onnx_2_becomes_settings(background, normalized, converted):
    path = converted / f"{background}.onnx"
    cut = OnnxSource(path).describe().nms
    assert cut.settings == NmsSettings(
        nms_top_k=30,
        keep_top_k=12,
        normalized=normalized,
        background_label=background,
        group_by_class=True,
    )
    assert [role for _, role in cut.outputs] == ["rows", "counts", "index"]
    boxes, scores = candidates()
    rows = run_onnx(onnx.load(path), boxes=boxes, scores=scores)[0]
    outputs = run_source(OnnxSource(path), boxes=boxes, scores=scores)
    kept = nms(view_candidates("boxes_scores", outputs, 0), cut.settings)
    np.testing.assert_array_equal(np.column_stack([kept.labels, kept.scores, kept.boxes]), rows)


def test_a_tail_that_paddle2onnx_got_wrong_stays(converted):
    # With class 0 as the background, its tail returns that class all the same.
    boxes, scores = candidates()
    assert 0 in run_onnx(onnx.load(converted / "0.onnx"), boxes=boxes, scores=scores)[0][:, 0]
    assert OnnxSource(converted / "0.onnx").describe().nms is None


@pytest.fixture
def picodet(shared):
    return onnx.load(shared / "models/picodet_s_trained_onnx/model.onnx")


def node_for(proto, output):
    return next(node for node in proto.graph.node if output in node.output)


def test_the_tail_of_paddle2onnx_1_is_cut_and_the_batch_freed(picodet):
    info = source_of(picodet).describe()
    assert info.nms.settings == NmsSettings(
        "hard", np.float32(0.025), np.float32(0.6), 1000, 100, group_by_class=True
    )
    assert [(tensor.name, role) for tensor, role in info.nms.outputs] == [
        (output.name, role)
        for output, role in zip(picodet.graph.output, ["rows", "counts"], strict=True)
    ]
    shapes = [tensor.shape for tensor in (*info.inputs, *info.outputs)]
    assert shapes == [(-1, 3, 320, 320), (-1, 2), (-1, 2125, 4), (-1, 80, 2125)]


def test_a_tail_that_does_something_else_stays(picodet):
    columns = node_for(picodet, "Concat.93").input
    columns[0], columns[1] = columns[1], columns[0]
    info = source_of(picodet).describe()
    assert info.nms is None
    assert [tensor.name for tensor in info.outputs] == [each.name for each in picodet.graph.output]
    assert info.inputs[1].shape == (1, 2)


def test_the_batch_stays_fixed_where_the_graph_assumes_one_image(picodet):
    shape = node_for(picodet, node_for(picodet, "reshape2_62.tmp_0").input[1])
    shape.attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(np.int64([1, -1, 4])))
    info = source_of(picodet).describe()
    assert info.nms is not None
    assert [info.inputs[1].shape, info.outputs[0].shape] == [(1, 2), (1, 2125, 4)]


def plugin_model(operator, attributes, boxes="2, 40, 4"):
    proto = parse(
        f"""g (float[{boxes}] boxes, float[2, 40, 3] scores)
        => (int32[2, 1] count, float[2, 9, 4] corners, float[2, 9] best, int32[2, 9] classes) {{
            count, corners, best, classes = TRT.{operator} <{attributes}> (boxes, scores)
        }}"""
    )
    proto.opset_import.add(domain="TRT", version=1)
    return source_of(proto)


EFFICIENT = "score_threshold=0.5, iou_threshold=0.75, max_output_boxes=9, background_class=-1"
BATCHED = "scoreThreshold=0.5, iouThreshold=0.75, keepTopK=9, topK=20, isNormalized=0, clipBoxes="


def test_efficient_nms_is_cut_with_its_box_coding_and_activation():
    source = plugin_model("EfficientNMS_TRT", f"{EFFICIENT}, box_coding=1, score_activation=1")
    cut = source.describe().nms
    assert cut.settings == NmsSettings("hard", 0.5, 0.75, keep_top_k=9)
    assert [(tensor.name, role) for tensor, role in cut.outputs] == [
        ("count", "padded_counts"),
        ("corners", "padded_boxes"),
        ("best", "padded_scores"),
        ("classes", "padded_classes"),
    ]
    corners, scores = candidates(2)
    centred = np.dstack(
        [(corners[..., :2] + corners[..., 2:]) / 2, corners[..., 2:] - corners[..., :2]]
    )
    logits = np.log(scores / (1 - scores)).transpose(0, 2, 1)
    outputs = run_source(source, boxes=centred, scores=logits)
    np.testing.assert_allclose(outputs[0], corners, atol=1e-5)
    np.testing.assert_allclose(outputs[1], scores, atol=1e-6)


def test_batched_nms_is_cut():
    info = plugin_model("BatchedNMSDynamic_TRT", f"{BATCHED}0", "2, 40, 1, 4").describe()
    assert info.nms.settings == replace(NmsSettings("hard", 0.5, 0.75, 20, 9), normalized=False)
    assert [tensor.shape for tensor in info.outputs] == [(2, 40, 4), (2, 3, 40)]


@pytest.mark.parametrize(
    "arguments",
    [
        ("EfficientNMS_TRT", f"{EFFICIENT}, class_agnostic=1"),
        ("EfficientNMS_TRT", EFFICIENT, "2, 40, 3, 4"),
        ("BatchedNMS_TRT", f"{BATCHED}1", "2, 40, 1, 4"),
    ],
)
def test_a_plugin_that_our_nms_cannot_match_stays(arguments):
    info = plugin_model(*arguments).describe()
    assert info.nms is None
    assert len(info.outputs) == 4
