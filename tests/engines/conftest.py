import functools

import pytest
from support.backends import options_or_skip

from deployrt.backends import tensorrt as backend


@pytest.fixture(params=["fake-tensorrt", pytest.param("tensorrt", marks=pytest.mark.gpu)])
def trt_option(request, monkeypatch, tmp_path):
    """Makes options for TensorRT with a cache of this test's own."""
    return functools.partial(
        options_or_skip(request.param, monkeypatch), cache_dir=tmp_path / "cache"
    )


@pytest.fixture
def builds(trt_option, monkeypatch):
    """The reason given for each build."""
    reasons, build = [], backend.build_plan

    def counting(recipe, gpu, why):
        reasons.append(why)
        return build(recipe, gpu, why)

    monkeypatch.setattr(backend, "build_plan", counting)
    return reasons
