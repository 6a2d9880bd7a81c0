import tracemalloc

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from support.graphs import adapted, assert_same_outputs, load, noise, op_types, parse

from deployrt.errors import ModelError, UnsupportedModelError
from deployrt.graph import serialize
from deployrt.graph.adapt import adapt
from deployrt.graph.serialize import to_bytes
from deployrt.graph.target import Target

TARGETS = [{}, {"half": True}, {"max_opset": 13, "lower_ops": ("DeformConv",)}]
W = noise(4, 4, 1, 1) / 2
X = noise(1, 4, 3, 3)


@pytest.mark.parametrize("target", TARGETS)
def test_a_custom_operator_passes_through_with_its_types(target):
    proto = parse(
        """(float[1,4,3,3] x) => (float[1,4,3,3] y) {
            a = Conv(x, w) b = custom.Identity<level=3>(a, w) c = Conv(b, w) y = Relu(c) }""",
        opset=17,
        w=W,
    )
    model = adapted(proto, **target)
    [node] = [node for node in model.graph if node.domain == "custom"]
    assert (node.op_type, node.attributes["level"].value) == ("Identity", 3)
    assert {value.dtype for value in (*node.inputs, *node.outputs)} == {ir.DataType.FLOAT}
    halves = [n.outputs[0].dtype == ir.DataType.FLOAT16 for n in model.graph if n.op_type == "Conv"]
    assert halves == ["half" in target] * 2


@pytest.mark.parametrize("target", TARGETS)
def test_an_unknown_operator_without_a_domain_passes_through(target):
    proto = parse("(float[2] x) => (float[2] y) {a = Some_TRT(x) y = Relu(a)}", opset=17)
    assert op_types(adapt(load(proto), Target(**target))) == ["Some_TRT", "Relu"]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("count", [0, 2])
def test_subgraphs_still_see_the_values_around_them(target, count):
    proto = parse(
        """(float[1,4,3,3] x, int64 n, bool go) => (float[1,4,3,3] y) {
            a = Conv(x, w) i = Identity(a) k = Constant<value_float=0.5>() s = Mul(k, k)
            b = If(go) <
                then_branch = t () => (float[1,4,3,3] p) { m = Mul(i, s) p = Conv(m, w) },
                else_branch = e () => (float[1,4,3,3] q) { q = Identity(a) } >
            c = Loop(n, go, b) < body = l (int64 j, bool on, float[1,4,3,3] v)
                => (bool still, float[1,4,3,3] u) { still = Identity(on) u = Add(v, a) } >
            y = Conv(c, w) }""",
        opset=17,
        w=W,
    )
    feeds = {"x": X, "n": np.array(count), "go": np.array(count > 0)}
    assert_same_outputs(adapted(proto, **target), proto, feeds, 1e-2 if "half" in target else 1e-5)


@pytest.mark.parametrize("target", TARGETS)
def test_an_fp16_model_stays_as_it_is(target):
    proto = parse(
        "(float16[1,4,3,3] x) => (float16[1,4,3,3] y) {a = Conv(x, w) y = Add(a, b)}",
        opset=17,
        w=W.astype(np.float16),
        b=np.float16(2),
    )
    model = adapted(proto, **target)
    assert op_types(model) == ["Conv", "Add"]
    assert_same_outputs(model, proto, {"x": X.astype(np.float16)}, 0)


@pytest.mark.parametrize("target", TARGETS)
def test_outputs_that_are_inputs_constants_or_copies_survive(target):
    proto = parse(
        """(float[1,4,3,3] x, float[1] unused) => (float[1,4,3,3] x, float[1,4,3,3] same,
                int64[4] s, float[1,4,3,3] a, float[1,4,3,3] b, float k, float[4,4,1,1] w) {
            same = Identity(x) s = Shape(x) a = Conv(x, w) b = Identity(a)
            k = Constant<value_float=2.0>() dead = Relu(a) }""",
        w=W,
    )
    model = adapted(proto, **target)
    assert "Relu" not in op_types(model)
    assert_same_outputs(model, proto, {"x": X, "unused": noise(1)}, 1e-2)


def test_old_files_with_weights_as_inputs_and_functions_are_simplified():
    proto = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 14, "local": 1]>
        main (float[2] x, float[2] c) => (float[2] y) <float[2] c = {1, 2}> {
            d = Neg(c) y = local.Shifted(x, d) }
        <domain: "local", opset_import: ["": 14]>
        Shifted (a, b) => (z) { s = Add(a, b) z = HardSwish(s) }"""
    )
    model = adapted(proto, max_opset=13)
    assert op_types(model) == ["Add", "HardSigmoid", "Mul"]
    assert_same_outputs(model, proto, {"x": noise(2)})


@pytest.mark.parametrize(
    "body", ["a = Add(x, y) y = Relu(a)", "y = Conv(x)", "y = Concat<axis=0>()"]
)
def test_a_broken_graph_is_a_model_error(body):
    with pytest.raises(ModelError, match="not valid"):
        adapted(parse(f"(float[2] x) => (float[2] y) {{{body}}}"))


def test_onnx_runtimes_own_layer_normalization_keeps_its_old_opset():
    text = "(float[2,3] x) => (float[2,3] y) {y = LayerNormalization(x, w)}"
    proto = parse(text, opset=12, w=noise(3))
    assert_same_outputs(adapt(load(proto), Target()), proto, {"x": noise(2, 3)})


def chain(layers, channels):
    body = " ".join(
        f"c{i} = Conv(v{i}, w{i}) n{i} = BatchNormalization(c{i}, b, b, b, b) "
        f"v{i + 1} = HardSwish(n{i})"
        for i in range(layers)
    )
    return parse(
        f"(float[1,{channels},2,2] v0) => (float[?,?,?,?] v{layers}) {{{body}}}",
        opset=14,
        b=np.full(channels, 0.5, np.float32),
        **{f"w{i}": noise(channels, channels, 1, 1, seed=i) for i in range(layers)},
    )


@pytest.mark.parametrize("target", TARGETS)
def test_names_are_unique_and_the_result_is_repeatable(target):
    proto = chain(3, 4)
    for node in proto.graph.node[:5]:
        node.name = "same"
    model = adapted(proto, **target)
    names = [node.name for node in model.graph]
    assert all(names)
    assert len(set(names)) == len(names)
    assert to_bytes(model) == to_bytes(adapted(proto, **target))


@pytest.mark.parametrize("half", [False, True])
def test_converting_allocates_little_beyond_its_result(half):
    adapted(chain(1, 4), half=half)  # Imports what it needs.
    model, weights = load(chain(32, 256)), 32 * 256 * 256 * 4
    tracemalloc.start()
    try:
        data = to_bytes(adapt(model, Target(half=half)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(data) == pytest.approx(weights / 2 if half else weights, rel=0.02)
    assert peak < len(data) + 0.35 * weights


def test_bytes_hold_what_onnx_would_write():
    tensors = {
        "empty": np.zeros((0, 3), np.float32),
        "scalar": np.int64(-5),
        "flags": np.array([True, False]),
        "words": np.array(["a", "好"], object),
        "long": noise(70_000),
    }
    proto = parse("(float[2] x) => (float[2] y) {y = Relu(x)}", **tensors)
    onnx.helper.set_model_props(proto, {"names": "{0: 'cat'}"})
    model = load(proto)
    model.graph.initializers["long"].const_value = ir.Tensor(np.repeat(tensors["long"], 2)[::2])
    result = onnx.load_from_string(to_bytes(model))
    for tensor, (name, array) in zip(result.graph.initializer, tensors.items(), strict=True):
        assert tensor.name == name
        np.testing.assert_array_equal(onnx.numpy_helper.to_array(tensor), array, strict=True)
    assert result.metadata_props == proto.metadata_props
    assert result.graph.output == proto.graph.output


def test_a_model_too_large_for_one_file_is_refused(monkeypatch):
    monkeypatch.setattr(serialize, "MAX_MODEL_BYTES", 1000)
    with pytest.raises(UnsupportedModelError, match="2 GiB"):
        to_bytes(load(chain(1, 32)))
