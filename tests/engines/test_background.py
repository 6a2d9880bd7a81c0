"""Answering on the next backend while TensorRT builds."""

import functools
import gc
import itertools
import logging
import os
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from support import builder_jobs
from support.backends import options_or_skip
from support.tiny_models import assert_same_detections, blotches, scaling_model, tiny_detector

import deployrt
from deployrt.backends import tensorrt as backend
from deployrt.backends.tensorrt.aside import build_aside
from deployrt.chain import CANDIDATES
from deployrt.chain.order import Candidate
from deployrt.errors import BackendError, OptionError, StateError
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import NormalizeImage, Permute, Resize
from deployrt.vision.detection.model import Detector
from deployrt.vision.loader import load_spec
from deployrt.vision.pipeline.device import DevicePipeline

IMAGES = [blotches(seed=seed) for seed in range(4)]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tiny_detector(tmp_path_factory.mktemp("tiny") / "tiny.onnx")


@pytest.fixture(scope="module")
def expected(file):
    with deployrt.YOLOv8(file) as cpu:
        return cpu.batch_predict(IMAGES)


@pytest.fixture
def no_wait(trt_option):
    return functools.partial(trt_option, strict=False, build_in_background=True)


@pytest.fixture
def gate(trt_option, monkeypatch):
    """Holds builds back until it is set."""
    opened, build = threading.Event(), backend.build_aside

    def held(job, name, wanted):
        while not opened.wait(0.01):
            if not wanted():
                raise BackendError("stopped")
        return build(job, name, wanted)

    monkeypatch.setattr(backend, "build_aside", held)
    yield opened
    for thread in threading.enumerate():
        if thread.name == "deployrt-successor":
            thread.join(30)
            assert not thread.is_alive()


@pytest.fixture(autouse=True)
def no_lingering(monkeypatch):
    monkeypatch.setattr("deployrt.runtime.successor._LINGER_SECONDS", 0)


def until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def settle(*models):
    until(lambda: not any(model.report.building for model in models))


def test_models_and_clones_answer_throughout_and_move(no_wait, gate, file, expected, caplog):
    done = threading.Event()

    def ask(model):
        backends = set()
        for index in itertools.cycle(range(len(IMAGES))):
            last = done.is_set()
            backends.add(model.runtime.backend)
            assert_same_detections(model.predict(IMAGES[index]), expected[index])
            if last:
                return backends
            time.sleep(0.002)

    with deployrt.YOLOv8(file, no_wait()) as model, model.clone() as twin:
        interim, runtime, old = model.runtime.backend, model.runtime, weakref.ref(model._pipeline)
        model.network_seconds = times = []
        assert model.report.building.backend == "tensorrt" != interim
        assert "until tensorrt is ready" in caplog.text
        with ThreadPoolExecutor(3) as pool:
            asking = [pool.submit(ask, one) for one in (model, model, twin)]
            until(lambda: len(times) > 8)
            gate.set()
            settle(model, twin)
            done.set()
        assert [one.result() for one in asking] == [{interim, "tensorrt"}] * 3
        assert runtime.backend == "tensorrt" and model.network_seconds is times
        assert f"took over from {interim}" in model.report.chosen.detail
        assert "on the GPU" in model.pipeline
        until(lambda: old() is None and "now runs on tensorrt" in caplog.text)
        with twin.clone() as late:
            assert late.runtime.backend == "tensorrt"
    with deployrt.YOLOv8(file, no_wait()) as again:
        assert len(again.report) == 1 and "from the cache" in again.report.chosen.detail


def test_a_stream_moves_between_two_frames(no_wait, gate, file, expected):
    with deployrt.YOLOv8(file, no_wait()) as model:
        results, old = model.stream(IMAGES * 4), weakref.ref(model._pipeline)
        for count, (result, wanted) in enumerate(zip(results, expected * 4, strict=True)):
            assert_same_detections(result, wanted)
            if count == 2:
                gate.set()
                settle(model)
            if count == 10:
                until(lambda: old() is None)


def test_a_picture_accepted_before_the_move_runs_after_it(no_wait, gate, file):
    steps = (Resize((64, 64), False, 3), NormalizeImage((0,) * 3, (1,) * 3), Permute())
    spec = replace(load_spec(file, no_wait()), preprocessing=Preprocessing(steps))
    with Detector(spec, no_wait()) as model:
        picture, before = model.accept(blotches(99, 150)), model.predict(blotches(99, 150))
        gate.set()
        settle(model)
        (after,) = model.run_many([[picture]], model.nms, borrow=True)
        assert model.runtime.backend == "tensorrt"
    assert_same_detections(after, before)


def test_a_bare_runtime_moves_too(no_wait, gate, tmp_path):
    x = np.ones((1, 3, 8, 8), np.float32)
    with deployrt.Runtime(no_wait(scaling_model(tmp_path / "m.onnx"))) as runtime:
        assert runtime.backend != "tensorrt" and (runtime.infer({"x": x})[0] == 2).all()
        gate.set()
        settle(runtime)
        assert runtime.backend == "tensorrt" and (runtime.infer({"x": x})[0] == 2).all()


@pytest.fixture
def fake(monkeypatch, tmp_path):
    option = options_or_skip("fake-tensorrt", monkeypatch)
    return option(strict=False, build_in_background=True, cache_dir=tmp_path / "cache")


def test_a_failed_build_leaves_it_running(fake, file, expected, monkeypatch, caplog):
    monkeypatch.setattr(backend, "build_aside", lambda *arguments: builder_jobs.failing())
    with deployrt.YOLOv8(file, fake) as model, model.clone() as twin:
        settle(model, twin)
        assert_same_detections(twin.predict(IMAGES[0]), expected[0])
        assert twin.report.attempts[0].reason == "no kernel" and twin.runtime.backend == "openvino"
    assert "stays on openvino" in caplog.text and "Try less." in caplog.text


def test_an_engine_with_other_detections_does_not_take_over(fake, file, monkeypatch):
    run = DevicePipeline.run
    monkeypatch.setattr(DevicePipeline, "run", lambda *a: [one.filter(0.99) for one in run(*a)])
    with deployrt.YOLOv8(file, fake) as model:
        settle(model)
        assert model.runtime.backend == "openvino"
        assert "differ from those of openvino" in model.report.attempts[0].reason


@pytest.mark.parametrize("closing", [True, False])
def test_the_build_stops_when_the_last_model_is_gone(fake, file, monkeypatch, closing):
    asked = []

    def build(job, name, wanted):
        asked.append(wanted)
        until(lambda: not wanted())
        raise BackendError("stopped")

    monkeypatch.setattr(backend, "build_aside", build)
    model = deployrt.YOLOv8(file, fake)
    twin = model.clone()
    model.close()
    until(lambda: asked)
    assert asked[0]()
    if closing:
        twin.close()
        with pytest.raises(StateError):
            twin.predict(IMAGES[0])
    del twin
    gc.collect()
    assert not asked[0]()


def test_with_no_other_backend_it_waits(fake, file, monkeypatch, caplog):
    load = Candidate.load
    only = lambda one, request: (  # noqa: E731
        load(one, request) if one is CANDIDATES["tensorrt"] else builder_jobs.failing()
    )
    monkeypatch.setattr(Candidate, "load", only)
    with deployrt.YOLOv8(file, fake) as model:
        assert model.runtime.backend == "tensorrt" and "waits for its engine" in caplog.text


def test_strict_contradicts_it(fake, file):
    fake.strict = True
    with pytest.raises(OptionError, match="strict"):
        deployrt.YOLOv8(file, fake)


def test_a_child_builds_with_a_real_builder_and_its_log_arrives(tmp_path, caplog):
    pytest.importorskip("tensorrt_rtx")
    caplog.set_level(logging.INFO, "deployrt")
    job = functools.partial(builder_jobs.with_rtx, scaling_model(tmp_path / "m.onnx"))
    assert build_aside(job, "m", lambda: True)[1:4] == b"trt"
    assert "Built the FP32 TensorRT engine" in caplog.text


@pytest.mark.parametrize(
    "job, message", [(builder_jobs.failing, "no kernel. Try less."), (os.abort, "status -6")]
)
def test_a_child_that_fails_or_crashes_is_an_error(job, message):
    with pytest.raises(BackendError, match=message):
        build_aside(job, "m", lambda: True)


def test_an_unwanted_child_is_killed(caplog):
    with pytest.raises(BackendError, match="status -9"):
        build_aside(functools.partial(time.sleep, 600), "m", lambda: False)
    assert "was not finished" in caplog.text


def test_a_child_does_not_outlive_a_killed_parent(tmp_path):
    os.mkfifo(pipe := tmp_path / "held")
    program = (
        "import sys, functools; sys.path[:0] = sys.argv[2:]\n"
        "from support.builder_jobs import holding\n"
        "from deployrt.backends.tensorrt.aside import build_aside\n"
        "build_aside(functools.partial(holding, sys.argv[1]), 'm', lambda: True)"
    )
    parent = subprocess.Popen([sys.executable, "-c", program, pipe, *sys.path])
    with pipe.open("rb") as held:
        parent.kill()
        assert parent.wait() == -9 and held.read() == b""  # It ends when the child does.
