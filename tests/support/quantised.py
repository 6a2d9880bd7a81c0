"""Small quantised networks, as different tools write them."""

from contextlib import nullcontext

import numpy as np
import onnx
import pytest
from support.graphs import noise, parse
from support.tiny_models import option_for

from deployrt.backends.base import LoadRequest

# Ours and Paddle's; NNCF's and PyTorch's, with float weights; onnxruntime's, with an int32 bias.
FORMS = ("symmetric", "float weights", "asymmetric")


def quantised_net(form):
    rng = np.random.default_rng(0)
    steps = rng.uniform(0.002, 0.004, 16).astype(np.float32)
    levels = rng.integers(-64, 65, (2, 16, 16, 3, 3)).astype(np.int8)
    weights = {"steps": steps, "zeros": np.zeros(16, np.int8), "last": noise(4, 16, 1, 1)}
    weights |= {"step": np.float32(0.04), "zero": np.int8(0), "after": np.int8(0)}
    filters = "w{0} = DequantizeLinear<axis=0>(levels{0}, steps, zeros) "
    if form == "float weights":
        filters = "levels{0} = QuantizeLinear<axis=0>(real{0}, steps, zeros) " + filters
        weights |= {f"real{i}": levels[i] * steps.reshape(-1, 1, 1, 1) for i in (0, 1)}
    else:
        weights |= {f"levels{i}": levels[i] for i in (0, 1)}
    bias, activation = "", "r = Relu(c) q1 = QuantizeLinear(r, step, after)"
    if form == "asymmetric":  # The second range starts at 0, and so does the Relu's work.
        weights |= {"zero": np.uint8(110), "after": np.uint8(0), "fine": steps * weights["step"]}
        weights["whole"] = rng.integers(-900, 900, 16).astype(np.int32)
        bias = "bias = DequantizeLinear<axis=0>(whole, fine)"
        activation = "q1 = QuantizeLinear(c, step, after)"
    else:
        weights["bias"] = noise(16)
    text = f"""(float[1,16,8,8] x) => (float[1,4,8,8] y) {{
        {filters.format(0)} {filters.format(1)} {bias}
        q0 = QuantizeLinear(x, step, zero) d0 = DequantizeLinear(q0, step, zero)
        c = Conv<pads=[1,1,1,1]>(d0, w0, bias) {activation} d1 = DequantizeLinear(q1, step, after)
        e = Conv<pads=[1,1,1,1]>(d1, w1) s = Sigmoid(e) m = Mul(e, s) a = Add(m, d1)
        y = Conv(a, last)}}"""
    return parse(text, **weights)


def mobile_net():
    """MobileNet's parts: ReLU6 and HardSwish after depthwise convolutions, and a residual."""
    text = """(float[1,16,8,8] x) => (float[1,16,8,8] y) {
        a = Conv(x, w0) b = Clip(a, low, high)
        c = Conv<group=16, pads=[1,1,1,1]>(b, d0) d = Clip(c, low, high)
        e = Conv(d, w1) f = Conv<group=16, pads=[1,1,1,1]>(e, d1)
        g = Add(f, three) h = Clip(g, low, high) i = Mul(f, h) j = Div(i, high) k = Mul(j, gains)
        l = Conv(k, w2) m = Add(l, x) y = Conv(m, w3)}"""
    weights = {f"w{i}": noise(16, 16, 1, 1, seed=i) / 3 for i in range(4)}
    weights |= {f"d{i}": noise(16, 1, 3, 3, seed=i) / 2 for i in range(2)}
    weights |= {"low": np.float32(0), "three": np.float32(3), "high": np.float32(6)}
    proto = parse(text, gains=1 + np.abs(noise(1, 16, 1, 1)), **weights)
    for node in proto.graph.node:
        node.name = node.output[0]
    return proto


def quantised_mobile_net(style, folder):
    """By onnxruntime's quantiser: every node in uint8, or as we ask it, some layers' inputs."""
    tools = pytest.importorskip("onnxruntime.quantization")

    class Noise(tools.CalibrationDataReader):
        seeds = iter(range(8))

        def get_next(self):
            return next(({"x": noise(1, 16, 8, 8, seed=seed)} for seed in self.seeds), None)

    settings = {"activation_type": tools.QuantType.QUInt8}
    if style == "ours":
        extra = {"ActivationSymmetric": True, "OpTypesToExcludeOutputQuantization": ["Conv"]}
        settings = {"nodes_to_quantize": ["a", "e", "l", "y"], "extra_options": extra}
    tools.quantize_static(mobile_net(), folder / "q.onnx", Noise(), per_channel=True, **settings)
    return onnx.load(folder / "q.onnx")


def normalised_net():
    """Batch normalisation after a convolution, as in QAT, and before one, as in DenseNet."""
    pair = "q{0} = QuantizeLinear({0}, step, zero) d{0} = DequantizeLinear(q{0}, step, zero)".format
    text = f"""(float[1,16,8,8] x) => (float[1,16,8,8] y) {{w = DequantizeLinear(levels, step, zero)
        a = Add(x, offsets) {pair("a")} b = Conv(da, w) c = Add(b, offsets)
        d = BatchNormalization(c, gains, means, means, gains) e = Relu(d) {pair("e")}
        f = Conv(de, w) g = Add(f, x)
        h = BatchNormalization(g, gains, means, means, gains) i = Relu(h) {pair("i")}
        y = Conv(di, w)}}"""
    weights = {"offsets": noise(1, 16, 1, 1), "gains": 1 + np.abs(noise(16)), "means": noise(16)}
    weights["levels"] = (noise(16, 16, 1, 1) * 3).astype(np.int8)
    return parse(text, step=np.float32(0.08), zero=np.int8(0), **weights)


def rtx_recipe(monkeypatch, store, ranges=None, **settings):
    """For the real TensorRT-RTX, which builds with no GPU."""
    from deployrt.backends.tensorrt import load_tensorrt, make_recipe, rtx

    pytest.importorskip("tensorrt_rtx")
    if not (library := load_tensorrt()).is_rtx:
        pytest.skip("the installed TensorRT hides TensorRT-RTX")
    monkeypatch.setattr(rtx, "CAPABILITY", "SM86")
    request = LoadRequest(store, option_for("tensorrt", **settings), ranges or {})
    return make_recipe(request, library, "any")


def plan_of(recipe):
    from deployrt.backends.tensorrt import build_plan

    return build_plan(recipe, nullcontext(), "of a test")
