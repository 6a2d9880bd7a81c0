"""TensorRT on quantised graphs. TensorRT-RTX builds them without a GPU."""

from contextlib import nullcontext

import numpy as np
import pytest
from support.graphs import noise, run
from support.quantised import FORMS, quantised_net
from support.tiny_models import option_for

from deployrt import Runtime
from deployrt.backends.base import LoadRequest
from deployrt.backends.tensorrt import build_plan, load_tensorrt, make_recipe, rtx
from deployrt.formats.onnx.source import OnnxSource
from deployrt.formats.store import ModelStore


@pytest.mark.parametrize("form", FORMS)
def test_rtx_builds_each_form(form, monkeypatch):
    pytest.importorskip("tensorrt_rtx")
    if not (library := load_tensorrt()).is_rtx:
        pytest.skip("the installed TensorRT hides TensorRT-RTX")
    monkeypatch.setattr(rtx, "CAPABILITY", "SM86")
    store = ModelStore(OnnxSource(quantised_net(form).SerializeToString()))
    recipe = make_recipe(LoadRequest(store, option_for("tensorrt")), library, "any")
    assert recipe.precision == "int8"
    assert build_plan(recipe, nullcontext(), "of a test")[1:4] == b"trt"


@pytest.mark.gpu
@pytest.mark.parametrize(("form", "half"), [("symmetric", True), ("asymmetric", False)])
def test_an_engine_runs_them_in_int8(form, half):
    from deployrt.chain import CANDIDATES
    from deployrt.errors import BackendError

    try:
        CANDIDATES["tensorrt"].probe()
    except BackendError as error:
        pytest.skip(str(error))
    proto, feeds = quantised_net(form), {"x": noise(1, 16, 8, 8)}
    option = option_for("tensorrt", enable_fp16=half)
    option.model_file = proto.SerializeToString()
    runtime, (expected,) = Runtime(option), run(proto, feeds)
    np.testing.assert_allclose(runtime.infer(feeds)[0], expected, atol=0.04 * abs(expected).max())
    assert runtime.report.chosen.precision == "int8"
    assert "2 of 3 layers in INT8" in runtime.report.chosen.detail
