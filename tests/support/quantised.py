"""A network of two quantised convolutions and a float one, as different tools write it."""

from contextlib import nullcontext

import numpy as np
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


def rtx_plan(monkeypatch, store, ranges=None, **settings):
    """An engine that the real TensorRT-RTX builds, which takes no GPU."""
    from deployrt.backends.tensorrt import build_plan, load_tensorrt, make_recipe, rtx

    pytest.importorskip("tensorrt_rtx")
    if not (library := load_tensorrt()).is_rtx:
        pytest.skip("the installed TensorRT hides TensorRT-RTX")
    monkeypatch.setattr(rtx, "CAPABILITY", "SM86")
    request = LoadRequest(store, option_for("tensorrt", **settings), ranges or {})
    return build_plan(make_recipe(request, library, "any"), nullcontext(), "of a test")
