"""The GPU when one works, and otherwise the CPU without a warning."""

import argparse
import logging

import pytest
from support.backends import options_or_skip

import deployrt
from deployrt.chain.order import Candidate, candidates_for
from deployrt.cli.common import add_runtime_arguments, option_from
from deployrt.errors import BackendError


def option(*words):
    parser = argparse.ArgumentParser()
    add_runtime_arguments(parser)
    return option_from(parser.parse_args(["--device", "auto", *words]))


@pytest.fixture
def broken(monkeypatch):
    """Backends whose names are in this set fail."""
    names, load = {"tensorrt", "onnxruntime-cuda", "paddle-gpu"}, Candidate.load

    def unless_broken(candidate, request):
        if candidate.name in names:
            raise BackendError("not here")
        return load(candidate, request)

    monkeypatch.setattr(Candidate, "load", unless_broken)
    return names


@pytest.mark.parametrize(
    "words, first",
    [
        ([], ["onnxruntime-cuda", "paddle-gpu", "tensorrt", "openvino"]),
        (["--use_trt"], ["tensorrt", "onnxruntime-cuda", "paddle-gpu", "openvino"]),
        (["--no-wait"], ["tensorrt", "onnxruntime-cuda", "paddle-gpu", "openvino"]),
        (["--backend", "ort"], ["onnxruntime-cuda", "paddle-gpu", "onnxruntime", "openvino"]),
        (["--backend", "openvino"], ["openvino", "onnxruntime", "paddle"]),
    ],
)
def test_the_order(words, first):
    assert [one.name for one in candidates_for(option(*words))][:4] == first


def test_python_has_a_twin():
    twin = deployrt.RuntimeOption()
    twin.use_auto_device()
    assert twin == option()
    twin.use_gpu()
    assert not twin.gpu_optional


@pytest.mark.parametrize("words", [[], ["--strict"], ["--use_trt"], ["--no-wait"]])
def test_the_cpu_is_no_downgrade(broken, detector_file, words, caplog):
    with deployrt.YOLOv8(detector_file, option(*words)) as model:
        assert model.runtime.backend == "openvino" and model.report.attempts[0].reason == "not here"
    assert not [one for one in caplog.records if one.levelno >= logging.WARNING]


def test_a_cpu_backend_that_fails_still_warns(broken, detector_file, caplog):
    options_or_skip("onnxruntime")
    broken.add("openvino")
    with deployrt.YOLOv8(detector_file, option()) as model:
        assert model.runtime.backend == "onnxruntime" and "openvino: not here" in caplog.text


def test_any_backend_that_reaches_the_gpu_is_used(broken, detector_file, monkeypatch, caplog):
    options_or_skip("fake-tensorrt", monkeypatch)
    broken.remove("tensorrt")
    with deployrt.YOLOv8(detector_file, option()) as model:
        assert model.runtime.backend == "tensorrt" and not caplog.text
