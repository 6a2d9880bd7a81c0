"""The number of replicas follows the backend that runs. The GPU's reports here are stand-ins."""

from contextlib import ExitStack

import pytest

import deployrt
from deployrt.report import Attempt, Report
from deployrt.serving.loading import load_replicas
from deployrt.vision import loader


def threads_of_replicas(path, option, asked=None):
    option.set_cpu_thread_num(4)
    with ExitStack() as loaded:
        models = load_replicas(loader.load_spec(path, option), option, asked, loaded)
        assert all(model.initialized for model in models)
    assert option.cpu_thread_num == 4
    assert not any(model.initialized for model in models)
    return [model.runtime_option.cpu_thread_num for model in models]


def test_cpu_replicas_share_the_threads_and_one_announcement(tiny_path, caplog):
    with caplog.at_level("INFO", "deployrt"):
        assert threads_of_replicas(tiny_path, deployrt.RuntimeOption()) == [2, 2]
    assert caplog.text.count(" runs on ") == 1
    assert threads_of_replicas(tiny_path, deployrt.RuntimeOption(), 1) == [4]


@pytest.mark.parametrize(
    ("attempts", "asked", "expected"),
    [
        ([Attempt("openvino", True)], None, [2, 2]),
        ([Attempt("openvino", True)], 1, [4]),
        ([Attempt("onnxruntime-cuda", True)], None, [4]),
        ([Attempt("tensorrt", True)], 2, [4, 4]),
        ([Attempt("tensorrt", False, building=True), Attempt("openvino", True)], None, [4]),
    ],
)
def test_auto_device_counts_by_what_runs(tiny_path, monkeypatch, attempts, asked, expected):
    real_start = loader.start_model

    def start_on_cpu(spec, option):
        on_cpu = deployrt.RuntimeOption(cpu_thread_num=option.cpu_thread_num)
        return real_start(spec, on_cpu)

    monkeypatch.setattr(loader, "start_model", start_on_cpu)
    monkeypatch.setattr(deployrt.YOLOv8, "report", Report(tuple(attempts)))
    option = deployrt.RuntimeOption()
    option.use_auto_device()
    assert threads_of_replicas(tiny_path, option, asked) == expected
