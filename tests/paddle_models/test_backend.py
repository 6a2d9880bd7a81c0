"""Paddle Inference as a backend."""

import importlib.metadata
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import cv2
import numpy as np
import pytest
from support.tiny_models import option_for

import deployrt
from deployrt.backends import paddle
from deployrt.backends.base import LoadRequest
from deployrt.backends.paddle import faults, process
from deployrt.chain.agreement import FINE, values_differ
from deployrt.errors import BackendError
from deployrt.formats.onnx import OnnxSource
from deployrt.formats.paddle import PaddleSource
from deployrt.formats.store import ModelStore
from deployrt.graph.serialize import to_bytes


def load(source):
    return paddle.load(LoadRequest(ModelStore(source), deployrt.RuntimeOption()), gpu=False)


def test_a_session_from_load_to_close(exported, capfd, monkeypatch):
    """One test, because each start of Paddle takes seconds."""
    monkeypatch.delitem(sys.modules, "paddle", raising=False)  # Other tests import it themselves.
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


def test_a_failure_on_a_newer_paddles_export_names_both_versions(exported, tmp_path, monkeypatch):
    """Paddle 3.1.1 fails like this on a LeakyReLU of 3.3's. The fault is injected."""
    shutil.copytree(exported("conv", "json").folder, tmp_path, dirs_exist_ok=True)
    program = json.loads((tmp_path / "model.json").read_text())
    program["base_code"]["version"] = 99
    (tmp_path / "model.json").write_text(json.dumps(program))

    def failing(self, fields, arrays):
        raise BackendError("negative_slope is not pir::FloatAttribute")

    monkeypatch.setattr(process.PaddleProcess, "call", failing)
    installed = importlib.metadata.version("paddlepaddle")
    with pytest.raises(BackendError, match=rf"negative_slope.*version 99.*{installed}.*OpenVINO"):
        load(PaddleSource(tmp_path))
    assert deployrt.Runtime(option_for("openvino", tmp_path, compare_backends=False))


def test_values_that_go_wrong_at_a_second_size_turn_onednn_off(
    shared, tmp_path, monkeypatch, caplog
):
    """The fault is real: it is the one that ``safe_settings`` would have avoided."""
    shutil.unpack_archive(shared / "zoo/paddle/pp_liteseg_small.tar.xz", tmp_path, "xztar")
    monkeypatch.setattr(faults, "_pools_uneven_bins", lambda operator, program: False)
    option = option_for("paddle", tmp_path / "pp_liteseg_small", cache_dir=tmp_path)
    for _ in ("compared", "remembered"):
        with deployrt.Runtime(option) as runtime:
            assert "without oneDNN" in runtime.report.chosen.detail
    assert "after a change of size or batch" in caplog.text


@pytest.mark.parametrize("name", ["gfl_small", "pp_liteseg_small", "solov2_small"])
def test_models_that_meet_paddles_known_faults_are_right(shared, tmp_path, name, caplog):
    shutil.unpack_archive(shared / f"zoo/paddle/{name}.tar.xz", tmp_path, "xztar")
    photo = cv2.imread(str(shared / "images/bus.jpg"))
    option = option_for("paddle", tmp_path / name, compare_backends=False)
    with (
        deployrt.Runtime(option) as runtime,
        closing(runtime._network.session.unoptimised()) as plain,
    ):
        for size in ((256, 256), (160, 224)):  # The first is the trial's.
            image = cv2.dnn.blobFromImage(photo, 1 / 64, size[::-1], (128, 128, 128))
            sizes = {"im_shape": np.float32([size]), "scale_factor": np.float32([[1, 1]])}
            feeds = {spec.name: sizes.get(spec.name, image) for spec in runtime.inputs}
            found = runtime._network.run(feeds)
            for output, expected in plain.infer(feeds).items():
                assert np.isclose(found[output], expected, 1e-3, 1e-3).mean() > 0.999
    assert "oneDNN" not in caplog.text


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
