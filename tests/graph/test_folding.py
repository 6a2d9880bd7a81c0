import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.graphs import (
    adapted,
    assert_same_outputs,
    declared,
    load,
    noise,
    op_types,
    parse,
    run,
    seeded,
)

from deployrt.errors import OptionError
from deployrt.graph import fold_constants as folding
from deployrt.graph.editing import sizes
from deployrt.graph.fold_constants import fold_constants
from deployrt.graph.fold_into_conv import fold_into_conv
from deployrt.graph.input_shapes import fix_input_shapes
from deployrt.graph.remove_no_ops import remove_no_ops

# Steps that exporters write. Each reads the 3-D tensor X and makes the 3-D tensor Y.
STEPS = [
    "Y = Identity(X)",
    "Y = Cast<to=1>(X)",
    "Y = Mul(X, unit)",
    "Y = Add(X, unit)",
    "Y = Sub(nought, X)",
    "Y = Dropout(X)",
    "Y = Concat<axis=1>(X)",
    "Y = Concat<axis=2>(X, X)",
    "Y = Transpose<perm=[2,0,1]>(X)",
    "Y_s = Shape(X) Y = Reshape(X, Y_s)",
    "Y_s = Shape(X) Y_r = Gather(Y_s, order) Y = Reshape(X, Y_r)",
    "Y_s = Shape(X) Y_n = Gather(Y_s, first) Y_u = Unsqueeze(Y_n, zero)"
    " Y_t = Concat<axis=0>(Y_u, rest, one) Y = Reshape(X, Y_t)",
    "Y_s = Shape(X) Y_a, Y_b, Y_c = Split(Y_s) Y_m = Mul(Y_a, Y_b)"
    " Y_t = Concat<axis=0>(Y_c, Y_m, one) Y = Reshape(X, Y_t)",
    "Y_s = Shape(X) Y_i = Cast<to=6>(Y_s) Y_e = Slice(Y_i, one, three) Y_l = Cast<to=7>(Y_e)"
    " Y_t = Concat<axis=0>(rest, Y_l) Y = Reshape(X, Y_t)",
    "Y_s = Shape(X) Y_n = Gather(Y_s, first) Y_r = Range(first, Y_n, step) Y_f = Cast<to=1>(Y_r)"
    " Y_c = Reshape(Y_f, column) Y = Add(X, Y_c)",
    "Y_s = Shape(X) Y_c = ConstantOfShape<value=float[1]{2}>(Y_s) Y = Mul(X, Y_c)",
    "Y_s = Shape(X) Y_m = ReduceMax<axes=[1]>(X) Y = Expand(Y_m, Y_s)",
    "Y_s = Size(X) Y_n = Neg(Y_s) Y_d = Div(Y_n, seven) Y_f = Cast<to=1>(Y_d) Y = Add(X, Y_f)",
    "Y_c = Constant<value_float=3.0>() Y_i = Identity(Y_c) Y_r = Sqrt(Y_i) Y = Div(X, Y_r)",
]
CONSTANTS = {
    "unit": np.float32(1),
    "nought": np.float32(0),
    "first": np.int64(0),
    "step": np.int64(1),
    "seven": np.int64(7),
    "zero": [0],
    "one": [1],
    "three": [3],
    "rest": [-1],
    "order": [2, 0, 1],
    "column": [-1, 1, 1],
}
PLUMBING = {"Shape", "Size", "Gather", "Range", "Identity", "Constant", "Cast", "Slice", "Split"}


@st.composite
def programs(draw):
    shape = draw(st.tuples(*[st.integers(1, 4)] * 3))
    steps = draw(st.lists(st.sampled_from(STEPS), min_size=1, max_size=6))
    body = " ".join(s.replace("X", f"v{i}").replace("Y", f"v{i + 1}") for i, s in enumerate(steps))
    outputs = draw(st.sets(st.integers(1, len(steps)), max_size=2)) | {len(steps)}
    results = ", ".join(f"float[?,?,?] v{index}" for index in sorted(outputs))
    known = [draw(st.sampled_from([size, None])) for size in shape]
    model = parse(f"({declared('v0', known)}) => ({results}) {{{body}}}", **CONSTANTS)
    return model, {"v0": noise(*shape)}


@seeded(80)
@given(programs())
def test_each_simplification_keeps_the_outputs_and_says_whether_it_changed_the_graph(program):
    proto, feeds = program
    model = load(proto)
    for simplify in (fold_constants, remove_no_ops):
        before = [(node, node.inputs) for node in model.graph]
        assert simplify(model) == (before != [(node, node.inputs) for node in model.graph])
        assert_same_outputs(model, proto, feeds)
    assert_same_outputs(adapted(proto), proto, feeds)


@seeded(40)
@given(programs())
def test_fixed_inputs_leave_no_shape_arithmetic(program):
    proto, feeds = program
    model = adapted(proto, input_shapes=(("v0", feeds["v0"].shape),))
    assert_same_outputs(model, proto, feeds)
    inner = {node.op_type for node in model.graph if not node.outputs[0].is_graph_output()}
    assert not inner & PLUMBING
    assert [sizes(value) for value in model.graph.outputs] == [y.shape for y in run(proto, feeds)]


def test_an_open_batch_needs_no_shape_arithmetic():
    proto = parse(
        """(float[N,6,4] x) => (float[N,?,?] y) {
            s = Shape(x) n = Slice(s, zero, one) c = Slice(s, one, two) half = Div(c, two)
            t = Concat<axis=0>(n, half, rest) y = Reshape(x, t) }""",
        zero=[0],
        one=[1],
        two=[2],
        rest=[-1],
    )
    model = adapted(proto)
    assert op_types(model) == ["Reshape"]
    assert sizes(model.graph.outputs[0]) == (-1, 3, 8)
    assert_same_outputs(model, proto, {"x": noise(5, 6, 4)})


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (9, "c = Clip<min=-0.1, max=0.1>(data)"),
        (9, "c = Slice<starts=[1], ends=[2]>(data)"),
        (11, "s = Shape(x) n = Gather(s, first) u = Unsqueeze<axes=[0]>(n) c = Cast<to=1>(u)"),
        (11, "r = ReduceSum<axes=[1]>(data) c = Squeeze<axes=[1]>(r)"),
        (12, "rest, c = Split<split=[2,1]>(data)"),
        (17, "c = ReduceMean<axes=[0]>(data)"),
    ],
)
def test_operators_fold_with_the_meaning_of_their_opset(opset, body):
    text = f"(float[3,3] x) => (float[3,3] y) {{{body} y = Add(x, c)}}"
    proto = parse(text, opset, data=noise(3, 3, seed=1), first=np.int64(0))
    model = adapted(proto)
    assert op_types(model) == ["Add"]
    assert_same_outputs(model, proto, {"x": noise(3, 3)})


def test_dimensions_that_share_a_name_may_differ():
    proto = parse(
        "(float[n,n,n] x) => (float[?,?,?] y) {s = Shape(x) t = Gather(s, to) y = Reshape(x, t)}",
        to=[2, 0, 1],
    )
    assert_same_outputs(adapted(proto), proto, {"x": noise(2, 3, 4)})


@pytest.mark.parametrize("found", [0, 2])
def test_a_reshape_of_detections_still_takes_none(found):
    proto = parse(
        """(float[?,?] x, bool[?] keep) => (float[?,?,?] y) {
            rows = Compress<axis=0>(x, keep) s = Shape(rows) n, c = Split(s)
            t = Concat<axis=0>(n, one, c) y = Reshape(rows, t) }""",
        one=[1],
    )
    assert_same_outputs(adapted(proto), proto, {"x": noise(3, 4), "keep": np.arange(3) < found})


def test_stale_declared_shapes_are_not_folded():
    proto = parse("(float[?,2] x) => (int64[2] y) <float[1,2] a> {a = Relu(x) y = Shape(a)}")
    assert run(adapted(proto), {"x": noise(3, 2)})[0].tolist() == [3, 2]


def test_huge_constants_are_not_made(monkeypatch):
    text = """(float[1] x) => (float[?] y) {
        a = ConstantOfShape(n) b = ConstantOfShape(n) y = Sum(x, a, b) }"""
    assert op_types(adapted(parse(text, n=[2**40]))).count("ConstantOfShape") == 2
    monkeypatch.setattr(folding, "MAX_ADDED_ELEMENTS", 150)
    assert op_types(adapted(parse(text, n=[100]))).count("ConstantOfShape") == 1


def test_random_and_quantised_values_are_not_folded():
    proto = parse(
        """(float[2] x) => (float[2] y) {
            r = RandomUniformLike(c) w = DequantizeLinear(q, scale) y = Sum(x, r, w) }""",
        c=noise(2),
        q=np.int8([1, 2]),
        scale=np.float32(0.5),
    )
    assert op_types(adapted(proto)) == ["RandomUniformLike", "DequantizeLinear", "Sum"]


def test_input_shapes_are_fixed_only_where_asked():
    model = load(parse("(float[N,3,H,W] x) => (float[?,?,?,?] y) {y = Relu(x)}"))
    assert fix_input_shapes(model, [("x", (-1, 3, 8, -1))])
    assert str(model.graph.inputs[0].shape) == "[N,3,8,W]"
    assert not fix_input_shapes(model, [("x", (-1, -1, 8, -1))])
    for name, shape in [("x", (1, 4, 8, 8)), ("x", (1, 3, 8)), ("image", (1, 3, 8, 8))]:
        with pytest.raises(OptionError, match=f"'{name}'"):
            fix_input_shapes(model, [(name, shape)])


FOLLOWERS = [
    "Y = BatchNormalization<epsilon=0.01>(X, gain, shift, mean, variance)",
    *(f"Y = {op}(X, {c})" for op in ("Add", "Sub", "Mul", "Div") for c in ("channel", "scalar")),
    *(f"Y = {op}(channel, X)" for op in ("Add", "Sub", "Mul")),
]
NOT_PER_CHANNEL = ["Y = Div(channel, X)", "Y = Add(X, row)", "Y = Mul(X, X)", "Y = Div(X, zeros)"]


def conv_then(steps, groups=1, bias=True, outputs=""):
    body = " ".join(s.replace("X", f"v{i}").replace("Y", f"v{i + 1}") for i, s in enumerate(steps))
    return parse(
        f"""(float[2,4,4,4] x) => (float[?,?,?,?] v{len(steps)}, float[?,?,?,?] twin {outputs}) {{
            v0 = Conv<group={groups}, pads=[1,1,1,1]>(x, w {", b" * bias})
            twin = Conv<group={groups}>(x, w, b) {body} }}""",
        w=noise(4, 4 // groups, 3, 3),
        **{name: noise(4, seed=i) for i, name in enumerate(["b", "gain", "shift", "mean", "row"])},
        variance=np.float32([0.5, 1, 2, 0]),
        channel=np.float32([2, -1, 0.5, 3]).reshape(4, 1, 1),
        zeros=np.float32([0, 1, 1, 1]).reshape(1, 4, 1, 1),
        scalar=np.float32(1.5),
    )


@seeded(30)
@given(
    st.lists(st.sampled_from(FOLLOWERS), min_size=1, max_size=3),
    st.sampled_from([1, 2, 4]),
    st.booleans(),
)
def test_per_channel_steps_fold_into_a_convolution_and_spare_its_twin(steps, groups, bias):
    proto = conv_then(steps, groups, bias)
    model = load(proto)
    assert fold_into_conv(model)
    assert op_types(model) == ["Conv", "Conv"]
    assert not fold_into_conv(model)
    feeds = {"x": noise(2, 4, 4, 4)}
    for actual, expected in zip(run(model, feeds), run(proto, feeds), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("step", NOT_PER_CHANNEL)
def test_other_steps_do_not_fold(step):
    assert not fold_into_conv(load(conv_then([step])))


def test_a_convolution_that_is_also_an_output_is_left():
    assert not fold_into_conv(load(conv_then(FOLLOWERS[:1], outputs=", float[?,?,?,?] v0")))
