"""Choosing a backend for a test, or skipping it with the reason."""

from pathlib import Path

import pytest
from support import fake_tensorrt
from support.emulated_gpu import driver_or_skip
from support.tiny_models import option_for

from deployrt.chain import CANDIDATES
from deployrt.errors import BackendError

TIMINGS = Path(__file__).parents[2] / "benchmarks" / "h100-tensorrt-8.5.3.timing"
REAL_GPU = [
    pytest.param(f"{backend}+{driver}", marks=pytest.mark.gpu)
    for backend in ("tensorrt", "onnxruntime-cuda")
    for driver in ("cuda-bindings", "pycuda")
]


def options_or_skip(name, monkeypatch=None):
    """A maker of strict options. ``name`` is a backend, "backend+driver" or "fake-tensorrt"."""
    backend, _, driver = name.partition("+")
    if backend == "fake-tensorrt":
        options_or_skip("onnxruntime")
        fake_tensorrt.install(monkeypatch)
        backend = "tensorrt"
    else:
        if driver:
            driver_or_skip(driver)
        try:
            CANDIDATES[backend].probe()
        except BackendError as error:
            pytest.skip(f"needs {backend}: {error.reason}")
    return lambda *model, **fields: option_for(
        backend, *model, cuda_driver=driver or "auto", **fields
    )
