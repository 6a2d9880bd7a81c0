import importlib
import logging
import sys

import numpy as np
import pytest
from onnx import helper
from support.backends import options_or_skip
from support.tiny_models import blotches, save_model, scaling_model

import deployrt
from deployrt import Backend, Device
from deployrt.backends.openvino import OpenVinoSession
from deployrt.chain import fastest
from deployrt.chain.order import Candidate, candidates_for
from deployrt.cuda import tensorrt
from deployrt.errors import BackendError, InputError, ModelError, NoBackendError, OptionError
from deployrt.extras import require

CPU = ["openvino", "onnxruntime", "paddle"]
ONES = np.ones((1, 3, 8, 8), np.float32)


@pytest.fixture
def option(tmp_path):
    option = deployrt.RuntimeOption()
    option.set_model_path(scaling_model(tmp_path / "m.onnx"))
    return option


@pytest.fixture
def no_gpu(option):
    option.device_id = 99


@pytest.mark.parametrize(
    ("device", "backend", "order"),
    [
        (Device.CPU, Backend.UNKOWN, CPU),
        (Device.CPU, Backend.PDINFER, ["paddle", "openvino", "onnxruntime"]),
        (Device.GPU, Backend.UNKOWN, ["onnxruntime-cuda", "paddle-gpu", *CPU]),
        (Device.GPU, Backend.PDINFER, ["paddle-gpu", *CPU]),
        (Device.GPU, Backend.TRT, ["tensorrt", "onnxruntime-cuda", "paddle-gpu", *CPU]),
        (Device.CPU, Backend.TRT, ["tensorrt", "onnxruntime-cuda", "paddle-gpu", *CPU]),
    ],
)
def test_the_option_says_where_the_chain_is_entered(option, device, backend, order):
    option.device, option.backend = device, backend
    assert [candidate.name for candidate in candidates_for(option)] == order


def test_a_downgrade_warns_once_with_reasons_and_cures(option, no_gpu, caplog, capfd):
    option.use_trt_backend()
    option.enable_trt_fp16()
    for _ in range(2):
        runtime = deployrt.Runtime(option)
    assert [attempt.ok for attempt in runtime.report] == [False, False, False, True]
    (warning,) = caplog.records
    assert "runs on openvino in FP32, not on tensorrt" in warning.message
    first = runtime.report.attempts[0]
    assert first.cure and first.reason in warning.message and first.cure in warning.message
    assert (runtime.infer({"x": ONES})[0] == 2).all()
    assert capfd.readouterr() == ("", "")


def test_a_strict_option_raises_instead(option, no_gpu):
    option.use_trt_backend()
    option.strict = True
    with pytest.raises(NoBackendError, match="tensorrt: "):
        deployrt.Runtime(option)


def test_onnx_runtime_may_not_fall_back_to_the_cpu_by_itself(option, no_gpu, monkeypatch, capfd):
    options_or_skip("onnxruntime")
    monkeypatch.setattr("deployrt.backends.ort.optional_driver", lambda *arguments: None)
    option.device, option.strict = Device.GPU, True
    with pytest.raises(NoBackendError, match="onnxruntime-cuda: "):
        deployrt.Runtime(option)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("infer", "reason"),
    [
        (lambda self, feeds: 1 / 0, "ZeroDivisionError"),
        (lambda self, feeds: {"y": ONES * np.nan}, "only NaN"),
        (lambda self, feeds: {}, "no output 'y'"),
    ],
)
def test_a_backend_that_loads_but_cannot_infer_is_passed_over(option, monkeypatch, infer, reason):
    options_or_skip("onnxruntime")
    monkeypatch.setattr(OpenVinoSession, "infer", infer)
    runtime = deployrt.Runtime(option)
    assert runtime.backend == "onnxruntime" and reason in runtime.report.attempts[0].reason


def test_when_nothing_works_each_backend_gives_its_reason(option, tmp_path):
    node = helper.make_node("Mystery", ["x"], ["y"], domain="nobody")
    option.set_model_path(save_model(tmp_path / "odd.onnx", [node], {"x": [1]}, {"y": [1]}))
    with pytest.raises(NoBackendError, match=r"(?s)openvino: .*Mystery.*onnxruntime: .*paddle: "):
        deployrt.Runtime(option)


def test_bad_files_and_options_raise_at_once(option, tmp_path):
    option.device, option.backend = Device.GPU, Backend.OPENVINO
    with pytest.raises(OptionError, match="OPENVINO on the GPU"):
        deployrt.Runtime(option)
    option.backend = Backend.TRT
    (tmp_path / "m.onnx").write_bytes((tmp_path / "m.onnx").read_bytes()[:60])
    with pytest.raises(ModelError, match=r"m\.onnx"):
        deployrt.Runtime(option)
    with pytest.raises(OptionError, match="set_model_path"):
        deployrt.Runtime(deployrt.RuntimeOption())


def test_a_library_that_cannot_load_is_named(tmp_path, monkeypatch):
    for name in ("tensorrt", "tensorrt_rtx"):
        (tmp_path / f"{name}.py").write_text("raise OSError('libcudart.so.11.0: cannot open')")
        monkeypatch.delitem(sys.modules, name, raising=False)
    (tmp_path / "only_a_folder").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    importlib.invalidate_caches()
    with pytest.raises(BackendError, match=r"libcudart\.so\.11\.0.*\.\[tensorrt\]"):
        tensorrt.load_tensorrt()
    with pytest.raises(BackendError, match="only_a_folder is not installed"):
        require("only_a_folder", None)


def test_the_fastest_backend_is_timed_once_and_remembered(option, tmp_path, monkeypatch, caplog):
    options_or_skip("onnxruntime")
    caplog.set_level(logging.INFO, "deployrt")
    option.pick_fastest, option.cache_dir = True, tmp_path / "cache"
    measure, timed = fastest._seconds, []

    def favouring_onnxruntime(candidate: Candidate, request):
        timed.append(candidate.name)
        return measure(candidate, request) + 99 * (candidate.name != "onnxruntime")

    monkeypatch.setattr(fastest, "_MIN_SECONDS", 0)
    monkeypatch.setattr(fastest, "_seconds", favouring_onnxruntime)
    assert [deployrt.Runtime(option).backend for _ in range(2)] == ["onnxruntime"] * 2
    assert timed.count("openvino") == timed.count("onnxruntime") == 1
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_inputs_are_checked_and_outputs_are_the_callers_own(any_option, tmp_path):
    with deployrt.Runtime(any_option(scaling_model(tmp_path / "m.onnx"))) as runtime:
        (first,) = runtime.infer({"x": ONES})
        (second,) = runtime.infer({"x": np.full((3, 8, 8, 3), 5.0).transpose(0, 3, 1, 2)})
        assert (first == 2).all() and (second == 10).all() and second.shape == (3, 3, 8, 8)
        for bad, words in (
            ({"z": ONES}, "inputs are"),
            ({"x": ONES[0]}, r"\[3, 8, 8\]"),
            ({"x": ONES.astype(np.uint8)}, "must be float32"),
        ):
            with pytest.raises(InputError, match=words):
                runtime.infer(bad)


def test_a_bare_runtime_returns_the_models_own_outputs(shared, option):
    option.set_model_path(shared / "models/picodet_s_trained")
    images = [shared / "images" / name for name in ("bus.jpg", "zidane.jpg")]
    with deployrt.PicoDet(shared / "models/picodet_s_trained") as model:
        pipeline, expected = model._pipeline, model.batch_predict(images)
        feeds = pipeline.preprocess([pipeline.accept(image) for image in images])
    rows, counts = deployrt.Runtime(option).infer(feeds)
    assert counts.dtype == np.int32 and counts.tolist() == [len(one) for one in expected]
    assert rows[:, 0].tolist() == expected[0].label_ids + expected[1].label_ids
    np.testing.assert_allclose(rows[:, 2:], expected[0].boxes + expected[1].boxes, atol=0.01)


def test_nan_scores_are_an_error_on_the_cpu_too(cpu_model, monkeypatch):
    output = np.zeros((1, 7, 80), np.float32)
    output[0, 5, 9] = np.nan
    monkeypatch.setattr(OpenVinoSession, "infer", lambda self, feeds: {"output0": output})
    with pytest.raises(BackendError, match="NaN"):
        cpu_model.predict(blotches())
