import json

import numpy as np
import onnx_ir as ir
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.graphs import adapted, assert_same_outputs, load, noise, parse, run, seeded

from deployrt.graph.fold_constants import fold_constants
from deployrt.graph.half import convert_to_half
from deployrt.graph.precision import FLOAT32_NODES_KEY, float32_nodes

WEIGHTS = {
    "w": noise(4, 4, 1, 1) / 2,
    "scales": np.float32([1, 1, 2, 2]),
    "two": np.float32(2),
    "grid": noise(1, 4, 1, 1) + 3000,
}
LAYERS = [
    "Y = Conv(X, w)",
    "Y_s = Sigmoid(X) Y = Mul(X, Y_s)",
    "Y = Add(X, v0_mean)",
    "Y = Resize(X, , scales)",
    "Y = MaxPool<kernel_shape=[1,1]>(X)",
    "Y_s = Shape(X) Y_c = ConstantOfShape(Y_s) Y_g = Greater(X, Y_c) Y = Where(Y_g, X, Y_c)",
    "Y_t = Tanh(X) Y = Pow(Y_t, two)",
    "Y_h = Cast<to=10>(X) Y = Cast<to=1>(Y_h)",
    "Y = Softmax<axis=1>(X)",
]


@seeded(40)
@given(st.lists(st.sampled_from(LAYERS), max_size=4), st.data())
def test_any_network_stays_valid_and_close(layers, data):
    steps = [LAYERS[0], *layers, LAYERS[0], "Y = Sigmoid(X)"]
    body = " ".join(s.replace("X", f"v{i}").replace("Y", f"v{i + 1}") for i, s in enumerate(steps))
    outputs = sorted({data.draw(st.integers(1, len(steps))), len(steps)})
    proto = parse(
        f"""(float[?,4,?,?] v0) => ({", ".join(f"float[?,?,?,?] v{i}" for i in outputs)}) {{
            v0_mean = GlobalAveragePool(v0) {body} }}""",
        **WEIGHTS,
    )
    model = adapted(proto, half=True)
    assert_same_outputs(model, proto, {"v0": noise(2, 4, 2, 3)}, 1e-2)
    convolutions = [node for node in model.graph if node.op_type == "Conv"]
    assert {value.dtype for node in convolutions for value in node.inputs} == {ir.DataType.FLOAT16}
    assert "w" not in model.graph.initializers


def kept(body, inputs="float[1,4,6,6] x", output="float[?,?,?,?] y", opset=16, **weights):
    """The first results of the nodes that stay FP32, and the model in FP16 and untouched."""
    proto = parse(f"({inputs}) => ({output}) {{{body}}}", opset, **WEIGHTS, **weights)
    model = adapted(proto)
    names = float32_nodes(model)
    assert json.loads(model.metadata_props[FLOAT32_NODES_KEY]) == sorted(names)
    results = {node.outputs[0].name for node in model.graph if node.name in names}
    return results, adapted(proto, half=True), proto


def test_box_decoding_stays_fp32_with_its_distribution_layer():
    results, half, proto = kept(
        """a = Conv(x, w) b = Relu(a) c = Conv(b, w) p = Softmax<axis=1>(c) d = Conv(p, bins)
           y = Add(d, grid)""",
        bins=np.arange(4, dtype=np.float32).reshape(1, 4, 1, 1),
    )
    assert results == {"p", "d", "y"}
    feeds = {"x": noise(1, 4, 6, 6)}
    # FP16 holds only every second whole number near 3000.
    np.testing.assert_allclose(run(half, feeds)[0], run(proto, feeds)[0], atol=0.01, rtol=0)


def test_a_head_whose_size_a_later_layer_reads_is_still_a_tail():
    results, _, _ = kept(
        "a = Conv(x, w) y = Exp(a) s = Shape(y) r = Reshape(x, s) z = Conv(r, w)",
        inputs="float[?,4,?,?] x",
        output="float[?,?,?,?] y, float[?,?,?,?] z",
    )
    assert results == {"y"}


@pytest.mark.parametrize("lower_ops", [("DeformConv",), ("DeformConv", "GridSample")])
def test_sampling_coordinates_stay_fp32(lower_ops):
    proto = parse(
        """(float[1,4,2,3000] x) => (float[?,?,?,?] y) {
            a = Conv(x, w) o = Conv(a, small) d = DeformConv(a, w, o) y = Conv(d, w) }""",
        19,
        small=noise(2, 4, 1, 1) / 4,
        **WEIGHTS,
    )
    half = adapted(proto, lower_ops=lower_ops, half=True)
    assert_same_outputs(half, proto, {"x": noise(1, 4, 2, 3000)}, 3e-2)
    assert all(n.outputs[0].dtype == ir.DataType.FLOAT16 for n in half.graph if n.op_type == "Conv")


def test_a_normalisation_written_out_keeps_its_sum_of_squares():
    results, _, _ = kept(
        """a = Conv(x, w) m = ReduceMean<axes=[1]>(a) c = Sub(a, m) s = Pow(c, two)
           v = ReduceMean<axes=[1]>(s) e = Add(v, two) r = Sqrt(e) n = Div(c, r) y = Conv(n, w)"""
    )
    assert results == {"s", "v", "e", "r", "n"}


@pytest.mark.parametrize(
    ("limit", "stays"), [(1e9, True), (1e-9, True), (np.inf, False), (6, False)]
)
def test_constants_that_fp16_cannot_hold(limit, stays):
    results, _, _ = kept("a = Conv(x, w) b = Min(a, c) y = Conv(b, w)", c=np.float32(limit))
    assert results == ({"b"} if stays else set())


def test_the_pass_says_whether_it_changed_anything():
    model = load(parse("(float[1,4,2,2] x) => (float[1,4,2,2] y) {y = Conv(x, w)}", **WEIGHTS))
    fold_constants(model)
    assert not convert_to_half(model, keep={node.name for node in model.graph})
    assert [convert_to_half(model, keep=()) for _ in range(2)] == [True, False]
