"""Models that our converter does not take: paddle2onnx, then Paddle Inference."""

import sys
from contextlib import closing

import numpy as np
import pytest
from support import zoo
from support.paddle_cases import FORMATS
from support.paddle_runs import run
from support.tiny_models import option_for

import deployrt
from deployrt.errors import UnsupportedModelError
from deployrt.formats.paddle import PaddleSource, external


@pytest.mark.parametrize("file_format", FORMATS)
def test_paddle2onnx_converts_the_network_and_the_nms_stays_ours(exported, file_format, capfd):
    folder, feeds, results = exported("for_paddle2onnx", file_format)
    for ours, paddles in zip(run(folder, "openvino", feeds), results, strict=True):
        np.testing.assert_allclose(ours, paddles, atol=1e-4)
    assert capfd.readouterr() == ("", "")


def test_the_chain_reaches_paddle_and_converts_only_once(exported, monkeypatch):
    folder, feeds, (result,) = exported("for_paddle_alone")
    calls, convert = [], external.convert_with_paddle2onnx

    def counted(*given):
        calls.append(given)
        return convert(*given)

    monkeypatch.setattr(external, "convert_with_paddle2onnx", counted)
    with closing(deployrt.Runtime(option_for(None, folder))) as runtime:
        assert runtime.backend == "paddle"
        assert all("lgamma" in attempt.reason for attempt in runtime.report.attempts[:-1])
        np.testing.assert_allclose(runtime.infer(feeds)[0], result, atol=1e-4)
    assert len(calls) == 1


@pytest.mark.parametrize("file_format", FORMATS)
def test_an_nms_that_cannot_be_cut_is_left_to_paddle(exported, file_format):
    folder, feeds, results = exported("uncut_nms", file_format)
    assert PaddleSource(folder).describe().nms is None
    with pytest.raises(UnsupportedModelError, match="Only Paddle Inference"):
        PaddleSource(folder).to_onnx()
    for ours, paddles in zip(run(folder, "paddle", feeds), results, strict=True):
        np.testing.assert_allclose(ours, paddles, atol=1e-4)


def test_loops_over_detections_are_not_offered_to_paddle2onnx(shared):
    with pytest.raises(UnsupportedModelError, match=r"depend on the data|needs the paddle extra"):
        PaddleSource(zoo.open_entry("ttfnet_small", shared).folder).to_onnx()


def test_without_the_extra_the_operator_and_the_cure_are_named(exported, monkeypatch):
    monkeypatch.setitem(sys.modules, "paddle2onnx", None)
    with pytest.raises(UnsupportedModelError, match=r"cannot convert: log1p.*\[paddle\]"):
        PaddleSource(exported("for_paddle2onnx").folder).to_onnx()


@pytest.mark.parametrize(
    "script",
    ["import os; os.abort()", "import sys; open(sys.argv[3], 'w')"],
    ids=["abort", "empty"],
)
def test_a_converter_that_dies_or_writes_nothing_is_an_error(exported, monkeypatch, script):
    monkeypatch.setattr(external, "_SCRIPT", script)
    with pytest.raises(UnsupportedModelError, match=r"log1p.*paddle2onnx failed too"):
        PaddleSource(exported("for_paddle2onnx").folder).to_onnx()
