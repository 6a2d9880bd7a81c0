"""The rewrites that spare OpenVINO passes over large tensors mean what the graph did."""

import numpy as np
import onnx_ir as ir
import pytest
from support.graphs import noise, parse, run
from support.tiny_models import option_for

from deployrt import Runtime
from deployrt.graph.adapt import adapt
from deployrt.graph.target import Target

HEAD = """(float[N,21,4,5] x) => (float[N,3,4,5,7] y) {{
    r = Reshape(x, shape) t = Transpose<perm=[0,1,3,4,2]>(r) s = {activation}(t)
    xy, wh, rest = Split<axis=4>(s, widths)
    a = Mul(xy, two) b = Add(a, grid) centres = Mul(b, eight)
    c = Mul(wh, two) d = Sub(c, eight) e = Pow(d, {power}) sides = Mul(e, anchors)
    y = Concat<axis=4>({order}, rest)}}"""
SPLIT_CONV = """(float[1,16,8,8] x) => (float[1,4,8,8] a, float[1,12,8,8] b) {
    q = QuantizeLinear(x, step, zero) d = DequantizeLinear(q, step, zero)
    w = DequantizeLinear<axis=0>(levels, steps, zeros) c = Conv<pads=[1,1,1,1]>(d, w, bias)
    s = Sigmoid(c) m = Mul(c, s) a, b = Split<axis=1>(m, widths)}"""


def operators_after_rewriting(make, feeds):
    adapted = ir.to_proto(adapt(ir.from_proto(make()), Target(channels_last=True)))
    for found, expected in zip(run(adapted, feeds), run(make(), feeds), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
    return [node.op_type for node in adapted.graph.node]


@pytest.mark.parametrize(
    ("change", "stays_parted"),
    [
        ({}, False),
        ({"activation": "Relu"}, True),
        ({"power": "eight"}, True),
        ({"order": "sides, centres"}, True),
    ],
)
def test_an_anchor_head(change, stays_parted):
    text = HEAD.format(
        **{"activation": "Sigmoid", "power": "two", "order": "centres, sides"} | change
    )
    weights = {"shape": [-1, 3, 7, 4, 5], "widths": [2, 2, 3], "grid": noise(1, 1, 4, 5, 2)}
    weights |= {"two": np.float32(2), "eight": np.float32(8), "anchors": noise(1, 3, 1, 1, 2)}
    kinds = operators_after_rewriting(lambda: parse(text, **weights), {"x": noise(2, 21, 4, 5)})
    assert "Gather" in kinds and ("Split" in kinds) == stays_parted


def test_a_split_convolution_becomes_two_and_counts_as_one():
    weights = {"step": np.float32(0.04), "zero": np.int8(0), "bias": noise(16), "widths": [4, 12]}
    weights |= {"steps": np.abs(noise(16)) / 300, "zeros": np.zeros(16, np.int8)}
    weights["levels"] = (noise(16, 16, 3, 3) * 12).astype(np.int8)
    feeds = {"x": noise(1, 16, 8, 8)}
    kinds = operators_after_rewriting(lambda: parse(SPLIT_CONV, **weights), feeds)
    assert kinds.count("Conv") == 2 and "Split" not in kinds
    option = option_for("openvino")
    option.model_file = parse(SPLIT_CONV, **weights).SerializeToString()
    with Runtime(option) as runtime:
        assert runtime.report.chosen.detail == "1 of 1 layers in INT8"
