"""One quantised graph, in the forms that other tools write, on each backend."""

import json

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from support.graphs import noise, parse, run
from support.quantised import FORMS, mobile_net, quantised_mobile_net, quantised_net

from deployrt import Runtime, RuntimeOption
from deployrt.backends import openvino
from deployrt.backends.tensorrt.integers import count_integer_layers, warn_of_costs
from deployrt.chain import CANDIDATES
from deployrt.errors import NoBackendError, OptionError
from deployrt.graph.adapt import adapt
from deployrt.graph.quantised import QUANTISERS, count_layers
from deployrt.graph.target import INT8_HAZARD_KEY, Target

FEEDS = {"x": noise(1, 16, 8, 8)}
BACKENDS = ["openvino", "onnxruntime"]
PLAIN = "(float[1,16,8,8] x) => (float[1,16,8,8] y) {c = Conv(x, w) s = Sigmoid(c) y = Mul(s, far)}"


def start(proto, backend, strict=True, **settings):
    option = CANDIDATES[backend].pin(RuntimeOption(cpu_thread_num=1, **settings))
    option.model_file, option.strict = proto.SerializeToString(), strict
    return Runtime(option)


def assert_close(found, proto, share=0.02):
    (expected,) = run(proto, FEEDS)
    np.testing.assert_allclose(found, expected, atol=share * np.abs(expected).max())


def plain_net():
    return parse(PLAIN, w=noise(16, 16, 1, 1), far=np.float32(640))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("form", FORMS)
def test_it_is_right_and_its_layers_are_counted(backend, form):
    proto = quantised_net(form)
    runtime = start(proto, backend)
    assert_close(runtime.infer(FEEDS)[0], proto)
    chosen = runtime.report.chosen
    assert (chosen.precision, chosen.detail) == ("int8", "2 of 3 layers in INT8")


@pytest.mark.parametrize("backend", BACKENDS)
def test_fp32_computes_it_in_floats(backend):
    proto = quantised_net("symmetric")
    runtime = start(proto, backend, precision="fp32")
    assert_close(runtime.infer(FEEDS)[0], proto)
    chosen = runtime.report.chosen
    assert (chosen.precision, chosen.detail) == ("fp32", "quantised layers in floats")


def test_layers_in_floats_are_not_called_int8_for_their_weights(monkeypatch, caplog):
    """OpenVINO keeps a product's weights in INT8, and gives that as the layer's precision."""
    text = """(float[4,64] x) => (float[4,64] y) {q = QuantizeLinear(x, step, zero)
        d = DequantizeLinear(q, step, zero) w = DequantizeLinear(levels, step, zero)
        y = MatMul(d, w)}"""
    levels = (noise(64, 64) * 30).astype(np.int8)
    proto = parse(text, step=np.float32(0.02), zero=np.int8(0), levels=levels)
    monkeypatch.setattr(openvino, "needs_floats", lambda core, network: True)
    assert start(proto, "openvino").report.chosen.precision == "fp32"
    assert "with its quantised layers in floats" in caplog.text


def test_int8_needs_a_quantised_model():
    with pytest.raises(OptionError, match=r"not quantised.*deployrt quantize"):
        start(plain_net(), "openvino", precision="int8")


@pytest.mark.parametrize("form", FORMS)
def test_for_tensorrt_it_means_the_same_in_int8_around_zero(form):
    proto = quantised_net(form)
    model = adapt(ir.from_proto(quantised_net(form)), Target(symmetric_int8=True))
    for node in model.graph:
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            zero = node.inputs[2].const_value.numpy()
            assert zero.dtype == np.int8 and not zero.any() and len(node.outputs[0].uses()) == 1
        if node.op_type == "DequantizeLinear":
            assert node.inputs[0].producer().op_type == "QuantizeLinear"
        if node.op_type == "Conv" and node.inputs[1].producer():
            assert list(node.attributes["kernel_shape"].value) == [3, 3]
        assert node.op_type != "Clip"
    assert (INT8_HAZARD_KEY in model.metadata_props) == (form == "asymmetric")
    adapted = onnx.load_from_string(ir.to_proto(model).SerializeToString())
    assert_close(run(adapted, FEEDS)[0], proto, 0.04 if form == "asymmetric" else 1e-5)


def test_for_tensorrt_only_layers_read_a_widened_range(tmp_path):
    proto = quantised_mobile_net("onnxruntime's", tmp_path)
    (exact,), (before,) = run(mobile_net(), FEEDS), run(proto, FEEDS)
    model = adapt(ir.from_proto(proto), Target(symmetric_int8=True))
    levels = [node.outputs[0] for node in model.graph if node.op_type == "DequantizeLinear"]
    assert {reader.op_type for value in levels for reader in value.consumers()} == {"Conv"}
    assert count_layers(model) == (6, 6)
    (after,) = run(model, FEEDS)
    assert np.std(after - exact) < 2 * np.std(before - exact)  # One bit.


def test_for_tensorrt_a_widened_range_reaches_its_layer_through_a_pool():
    text = """(float[1,16,8,8] x) => (float[1,16,8,8] y) {
        q = QuantizeLinear(x, step, zero) d = DequantizeLinear(q, step, zero)
        p = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(d) w = DequantizeLinear(levels, step)
        y = Conv(p, w)}"""
    levels = (noise(16, 16, 1, 1) * 20).astype(np.int8)
    weights = {"step": np.float32(0.02), "zero": np.uint8(100), "levels": levels}
    model = adapt(ir.from_proto(parse(text, **weights)), Target(symmetric_int8=True))
    assert count_layers(model) == (1, 1)
    assert_close(run(model, FEEDS)[0], parse(text, **weights))


@pytest.mark.parametrize(
    ("layers", "first"),
    [
        ("m = Clip(x, low, high)", ["Max", "Min"]),
        ("c = Clip(x, , high) m = MaxPool<kernel_shape=[1,1]>(c)", ["Min", "MaxPool"]),
        ("c = Conv(x, w) m = Clip(c, low, high)", ["Conv", "Max"]),
    ],
)
def test_for_tensorrt_no_clip_stays(layers, first):
    text = f"""(float[1,16,8,8] x) => (float[1,16,8,8] y) {{{layers}
        q = QuantizeLinear(m, step, zero) y = DequantizeLinear(q, step, zero)}}"""
    weights = {"low": np.float32(-0.5), "high": np.float32(1), "w": noise(16, 16, 1, 1)}
    weights |= {"step": np.float32(0.04), "zero": np.int8(0)}
    adapted = ir.to_proto(adapt(ir.from_proto(parse(text, **weights)), Target(symmetric_int8=True)))
    assert [node.op_type for node in adapted.graph.node][:2] == first
    assert_close(run(adapted, FEEDS)[0], parse(text, **weights), 1e-6)


@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        ("m = Mul(x, gains)", "Div"),
        ("a = Mul(gains, x) m = Clip(a, , step)", "Div Min"),
        ("m = Add(x, gains)", "Add Div"),
        ("a = BatchNormalization<epsilon=0.5>(x, v, v, v, v) m = Relu(a)", "Bat Div Rel"),
        ("c = Conv(x, w) a = Add(c, gains) m = BatchNormalization(a, v, v, v, v)", "Con Add Bat"),
        ("a = Mul(x, gains) m = Sigmoid(a)", "Mul Sig"),
        ("m = Mul(x, step)", "Mul"),
    ],
)
def test_for_tensorrt_8_no_factors_stand_before_a_quantiser(layers, expected, caplog):
    text = f"""(float[1,16,8,8] x) => (float[1,16,8,8] y) {{w = DequantizeLinear(levels, step)
        {layers} q = QuantizeLinear(m, step, zero) y = DequantizeLinear(q, step, zero)}}"""
    weights = {"gains": noise(1, 16, 1, 1), "step": np.float32(0.04), "zero": np.int8(0)}
    weights |= {"v": np.abs(noise(16)), "levels": (noise(16, 16, 1, 1) * 5).astype(np.int8)}
    weights["gains"][0, 3] = 0
    target = Target(symmetric_int8=True, gains_apart=True)
    adapted = ir.to_proto(adapt(ir.from_proto(parse(text, **weights)), target))
    kinds = [node.op_type[:3] for node in adapted.graph.node if node.op_type not in QUANTISERS]
    assert kinds == expected.split()
    assert_close(run(adapted, FEEDS)[0], parse(text, **weights), 1e-6)
    warn_of_costs(adapted.SerializeToString(), expected)
    assert (f"{expected} to be slower" in caplog.text) == ("Div" in expected)


def test_an_engines_layers_are_counted_by_what_they_read():
    def layer(kind, reads):
        return {"LayerType": kind, "Inputs": [{"Format/Datatype": reads}]}

    layers = [
        layer("CaskConvolution", "Thirty-two wide channel vectorized row major Int8 format"),
        layer("CaskConvolution", "Row major linear FP32"),
        layer("Reformat", "Four wide channel vectorized row major Int8 format"),
    ]
    assert count_integer_layers(json.dumps({"Layers": layers})) == (1, 2)
    assert count_integer_layers(json.dumps({"Layers": ["only a name"]})) == (0, 0)


def test_bf16_is_refused_or_warned_of_where_the_cpu_lacks_it(monkeypatch, caplog):
    monkeypatch.setattr(openvino, "_has_bf16", lambda core: False)
    with pytest.raises(NoBackendError, match=r"in FP32, not in BF16\. BF16 is for"):
        start(plain_net(), "openvino", precision="bf16")
    runtime = start(plain_net(), "openvino", strict=False, precision="bf16")
    assert runtime.report.chosen.precision == "fp32" and "not in BF16" in caplog.text


def test_bf16_leaves_decoding_to_a_part_in_fp32(monkeypatch):
    """A CPU without BF16 runs both parts too, the first in whatever it has."""
    monkeypatch.setattr(openvino, "_has_bf16", lambda core: True)
    runtime = start(plain_net(), "openvino", strict=False, precision="bf16")
    found = runtime.clone().infer(FEEDS)[0]
    assert_close(found, plain_net())
    assert (found.view(np.uint32) & 0xFFFF).astype(bool).mean() > 0.9  # Bits that BF16 lacks.
    session = runtime._network.session
    assert openvino.count_layers(session._tail._compiled, "f32", "bf16") == 0
    assert openvino.count_layers(session._body._compiled, "f32", "bf16") == 1
