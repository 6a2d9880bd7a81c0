"""ONNX Runtime's CUDA provider: replayed graphs, and inputs of changing sizes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import helper
from support.backends import options_or_skip
from support.graphs import noise
from support.tiny_models import assert_same_detections, blotches, option_for, save_model

import deployrt
from deployrt.backends.ort import device
from deployrt.backends.ort.bindings import EagerBinding, ReplayBinding
from deployrt.backends.ort.provider import CudaProvider

pytestmark = pytest.mark.gpu
IMAGES = [blotches(40 + n, 60, seed=n) for n in range(12)]


@pytest.fixture
def option():
    return options_or_skip("onnxruntime-cuda+cuda-bindings")


def assert_right(model, cpu_model, kind):
    with ThreadPoolExecutor(3) as pool:
        by_threads = list(pool.map(model.predict, IMAGES))
    for results in (by_threads, model.stream(IMAGES)):
        for result, image in zip(results, IMAGES, strict=True):
            assert_same_detections(result, cpu_model.predict(image))
    assert {type(lane.binding) for lane in model._pipeline.lanes.idle} == {kind}


def test_a_network_of_one_size_is_replayed_from_any_thread(option, detector_file, cpu_model):
    with deployrt.YOLOv8(detector_file, option()) as model:
        assert_right(model, cpu_model, ReplayBinding)


def test_a_replay_that_differs_from_a_run_is_not_used(
    option, detector_file, cpu_model, monkeypatch
):
    monkeypatch.setattr(ReplayBinding, "_record", recording_nothing(ReplayBinding._record))
    with deployrt.YOLOv8(detector_file, option()) as model:
        assert_right(model, cpu_model, EagerBinding)


def recording_nothing(record):
    return lambda binding, ort: record(binding, ort)._replace(launch=lambda: None)


def test_only_a_size_that_repeats_gets_plans(option, tmp_path, monkeypatch):
    conv = helper.make_node("Conv", ["x", "w"], ["y"], pads=[1] * 4, strides=[2, 2])
    shapes = {"x": [1, 3, "H", "W"]}, {"y": [1, 4, "h", "w"]}
    file = save_model(tmp_path / "free.onnx", [conv], *shapes, w=noise(4, 3, 3, 3))
    opened, any_size = [], CudaProvider.open_for_any_size
    monkeypatch.setattr(
        CudaProvider, "open_for_any_size", lambda *a: opened.append(1) or any_size(*a)
    )
    monkeypatch.setattr(device, "_REPEATS_WORTH_PLANS", 2)
    gpu, cpu = deployrt.Runtime(option(file)), deployrt.Runtime(option_for("onnxruntime", file))
    planned = []
    for side in (9, 14, 9, 9, 9, 14):
        feeds = {"x": noise(1, 3, side, 11)}
        np.testing.assert_allclose(gpu.infer(feeds)[0], cpu.infer(feeds)[0], atol=1e-4)
        planned.append(gpu._network.session._shared._planned == ((1, 3, side, 11),))
    assert planned == [False, False, False, False, True, False] and len(opened) == 1
