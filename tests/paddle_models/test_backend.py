"""Paddle Inference as a backend."""

import importlib.metadata
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from support.tiny_models import option_for

import deployrt
from deployrt.backends import paddle
from deployrt.backends.base import LoadRequest
from deployrt.backends.paddle import process
from deployrt.chain.agreement import FINE, values_differ
from deployrt.errors import BackendError
from deployrt.formats.onnx import OnnxSource
from deployrt.formats.paddle import PaddleSource
from deployrt.formats.store import ModelStore
from deployrt.graph.serialize import to_bytes


def load(source):
    return paddle.load(LoadRequest(ModelStore(source), deployrt.RuntimeOption()), gpu=False)


def test_a_session_from_load_to_close(exported, capfd):
    """One test, because each start of Paddle takes seconds."""
    folder, feeds, _ = exported("beside_another_output", "json")
    first = load(PaddleSource(folder))
    expected = first.infer(feeds)
    assert list(expected) == [spec.name for spec in PaddleSource(folder).describe().outputs]

    def check(session):
        for name, output in session.infer(feeds).items():
            np.testing.assert_array_equal(output, expected[name])

    clones = [first.clone() for _ in range(4)]
    first.close()
    first.close()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, clones * 5))

    session = clones.pop()
    with pytest.raises(BackendError, match="Paddle Inference failed"):
        session.infer({"image": np.zeros((2, 3), np.float32)})
    check(session)

    session._predictor._process._process.kill()
    with pytest.raises(BackendError, match="process ended"):
        session.infer(feeds)
    check(session)

    child = session._predictor._process._process
    for each in clones:
        each.close()
    assert child.poll() is None
    session.close()
    assert child.poll() is not None
    assert capfd.readouterr() == ("", "")
    assert "paddle" not in sys.modules


def test_an_interrupted_call_does_not_answer_the_next(exported, monkeypatch):
    folder, feeds, (result,) = exported("one_image")

    def interrupt(pipe):
        raise KeyboardInterrupt

    with closing(load(PaddleSource(folder))) as session:
        assert session.max_batch == 1
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(process, "receive", interrupt)
            session.infer({"image": feeds["image"] * 0})
        np.testing.assert_array_equal(*session.infer(feeds).values(), result)


def test_a_failure_of_onednn_is_worked_round_aloud(exported, monkeypatch, caplog):
    """Paddle 3.3.1 fails like this on JSON programs. The fault is injected; the rerun is real."""
    folder, feeds, (result,) = exported("conv", "json")
    call = process.PaddleProcess.call

    def failing(self, fields, arrays):
        if fields.get("onednn"):
            self.is_faulty = True
        if hasattr(self, "is_faulty") and arrays:
            raise BackendError("injected")
        return {} if hasattr(self, "is_faulty") else call(self, fields, arrays)

    monkeypatch.setattr(process.PaddleProcess, "call", failing)
    with closing(deployrt.Runtime(option_for("paddle", folder))) as runtime:
        np.testing.assert_allclose(runtime.infer(feeds)[0], result, atol=1e-4)
        assert "without oneDNN" in runtime.report.chosen.detail
    assert "without oneDNN" in caplog.text and "injected" in caplog.text


def test_wrong_values_from_onednn_are_told_from_rounding():
    plain = {"scores": np.linspace(0, 1, 5000, dtype=np.float32)}
    rounded = plain["scores"] * np.float32(1.00001)
    rounded[100] = 0
    assert values_differ(rounded, plain["scores"], FINE) is None
    for wrong in (plain["scores"] + 0.01, plain["scores"][:-1], plain["scores"] * np.nan):
        assert values_differ(wrong, plain["scores"], FINE)


def test_other_formats_are_refused(exported):
    source = OnnxSource(to_bytes(PaddleSource(exported("conv").folder).to_onnx()))
    with pytest.raises(BackendError, match="runs only Paddle models"):
        load(source)


def test_probe(exported, monkeypatch):
    assert paddle.probe(gpu=False) == importlib.metadata.version("paddlepaddle")
    with pytest.raises(BackendError, match="paddlepaddle-gpu"):
        paddle.probe(gpu=True)
    monkeypatch.setitem(sys.modules, "paddle", None)
    with pytest.raises(BackendError, match=r"not installed.*\[paddle\]"):
        paddle.probe(gpu=False)
