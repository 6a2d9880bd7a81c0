"""Zero points go into biases only where the result stays the same."""

import numpy as np
import onnx_ir as ir
import pytest
from support.graphs import noise, parse, run

from deployrt.graph.adapt import adapt
from deployrt.graph.editing import is_op
from deployrt.graph.quantised import steps_of
from deployrt.graph.target import Target

HEAD = """(float[1,16,8,8] x) => (float[1,16,?,?] y) {
    q = QuantizeLinear(x, step, zero) d = DequantizeLinear(q, step, zero)
    w = DequantizeLinear<axis=0>(levels, steps, zeros) """


@pytest.mark.parametrize(
    ("layers", "zero_left"),
    [
        ("y = Conv(d, w, bias)", 0),
        ("y = Conv<strides=[2,2]>(d, w)", 0),
        ("fine = DequantizeLinear<axis=0>(whole, steps) y = Conv(d, w, fine)", 0),
        ("y = Conv<pads=[0,0,1,1]>(d, w, bias)", 110),
        ('y = Conv<auto_pad="SAME_UPPER">(d, w, bias)', 110),
        ("c = Conv(d, w) p = MaxPool<kernel_shape=[3,3]>(d) y = Add(c, p)", 110),
    ],
)
def test_the_result_is_the_same(layers, zero_left):
    weights = {"step": np.float32(0.04), "zero": np.uint8(110), "bias": noise(16)}
    weights |= {"steps": np.abs(noise(16)) / 300, "zeros": np.zeros(16, np.int8)}
    weights["levels"] = (noise(16, 16, 3, 3) * 12).astype(np.int8)
    weights["whole"] = (noise(16) * 300).astype(np.int32)
    text, feeds = f"{HEAD}{layers}}}", {"x": noise(1, 16, 8, 8)}
    model = adapt(ir.from_proto(parse(text, **weights)), Target(channels_last=True))
    (conv,) = [node for node in model.graph if is_op(node, "Conv")]
    assert steps_of(conv.inputs[0].producer()).zero == zero_left
    (expected,), (found,) = run(parse(text, **weights), feeds), run(ir.to_proto(model), feeds)
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())
