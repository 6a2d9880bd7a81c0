"""TensorRT on quantised graphs. TensorRT-RTX builds them without a GPU."""

import numpy as np
import pytest
from support.backends import options_or_skip
from support.graphs import adapted, noise, run
from support.quantised import (
    FORMS,
    normalised_net,
    plan_of,
    quantised_mobile_net,
    quantised_net,
    rtx_recipe,
)

from deployrt import Runtime
from deployrt.formats.onnx.source import OnnxSource
from deployrt.formats.store import ModelStore

FEEDS = {"x": noise(1, 16, 8, 8)}


@pytest.mark.parametrize("form", [*FORMS, "ours", "onnxruntime's"])
def test_rtx_builds_each_form(form, monkeypatch, tmp_path):
    proto = quantised_net(form) if form in FORMS else quantised_mobile_net(form, tmp_path)
    recipe = rtx_recipe(monkeypatch, ModelStore(OnnxSource(proto.SerializeToString())))
    assert recipe.precision == "int8"
    assert plan_of(recipe)[1:4] == b"trt"


def engine_of(proto, half):
    option = options_or_skip("tensorrt")(enable_fp16=half)
    option.model_file = proto.SerializeToString()
    return Runtime(option)


@pytest.mark.gpu
@pytest.mark.parametrize(("form", "half"), [("symmetric", True), ("asymmetric", False)])
def test_an_engine_runs_them_in_int8(form, half):
    proto = quantised_net(form)
    runtime, (expected,) = engine_of(proto, half), run(proto, FEEDS)
    np.testing.assert_allclose(runtime.infer(FEEDS)[0], expected, atol=0.04 * abs(expected).max())
    assert runtime.report.chosen.precision == "int8"
    assert "2 of 3 layers in INT8" in runtime.report.chosen.detail


@pytest.mark.gpu
@pytest.mark.parametrize("style", ["ours", "onnxruntime's"])
def test_an_engine_runs_relu6_and_hardswish(style, tmp_path):
    proto = quantised_mobile_net(style, tmp_path)
    runtime = engine_of(proto, half=False)
    (expected,) = run(adapted(proto, symmetric_int8=True), FEEDS)
    np.testing.assert_allclose(runtime.infer(FEEDS)[0], expected, atol=0.04 * abs(expected).max())
    assert runtime.report.chosen.precision == "int8"


@pytest.mark.gpu
def test_an_engine_runs_batch_normalisation():
    runtime, (expected,) = engine_of(normalised_net(), half=False), run(normalised_net(), FEEDS)
    np.testing.assert_allclose(runtime.infer(FEEDS)[0], expected, atol=0.04 * abs(expected).max())
    assert "3 of 3 layers in INT8" in runtime.report.chosen.detail
