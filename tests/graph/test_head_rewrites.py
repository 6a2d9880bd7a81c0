"""The rewrites that spare OpenVINO passes over large tensors mean what the graph did."""

import numpy as np
import onnx_ir as ir
import pytest
from support.graphs import noise, parse, run

from deployrt.graph.adapt import adapt
from deployrt.graph.target import Target

HEAD = """(float[N,21,4,5] x) => (float[N,3,4,5,7] y) {{
    r = Reshape(x, shape) t = Transpose<perm=[0,1,3,4,2]>(r) s = {activation}(t)
    xy, wh, rest = Split<axis=4>(s, widths)
    a = Mul(xy, two) b = Add(a, grid) centres = Mul(b, eight)
    c = Mul(wh, two) d = Sub(c, eight) e = Pow(d, {power}) sides = Mul(e, anchors)
    y = Concat<axis=4>({order}, rest)}}"""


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
