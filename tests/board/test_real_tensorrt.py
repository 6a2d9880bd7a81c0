"""Bundles on a real TensorRT 8, in Python 3.6, held to the names that 8.0 and 8.2 have.

DEPLOYRT_PYTHON36_TRT names that Python. DEPLOYRT_TEST_TIMINGS may name a timing cache to start
from. Engines, timings and each run's log are kept in "board", in DEPLOYRT_TEST_CACHE.
"""

import os
from pathlib import Path

import numpy as np
import pytest
from board.bundles import SCRIPTS, edit_settings, far_boxes_model, printed_rows, run
from support.networks import need
from support.parity import assert_parity, expected_rows

from deployrt.export.bundle import export_bundle
from deployrt.vision.detection.yolo import yolo_spec

pytestmark = [pytest.mark.gpu, pytest.mark.timeout(3600)]

TIMINGS = Path(__file__).parents[2] / "benchmarks" / "h100-tensorrt-8.5.3.timing"
PHOTOS = ("000000014439", "000000087038", "000000570688")


@pytest.fixture
def cache(session_cache):
    (session_cache / "board").mkdir(parents=True, exist_ok=True)
    return session_cache.absolute() / "board"


@pytest.fixture
def start(cache, tmp_path):
    python = os.environ.get("DEPLOYRT_PYTHON36_TRT")
    if not python:
        pytest.skip("needs DEPLOYRT_PYTHON36_TRT, a Python 3.6 with TensorRT 8 and a GPU")

    def start(series, *command):
        with (cache / f"{tmp_path.name}.log").open("a+") as log:  # To follow a long build in.
            since = log.tell()
            done = run(python, SCRIPTS / "old_names.py", series, *command, cwd=tmp_path, stderr=log)
            log.seek(since)
            done.stderr = log.read()
        assert done.returncode == 0 and "Running on TensorRT 8" in done.stderr, done.stderr
        return done

    return start


@pytest.mark.parametrize("name", ["ppyolo_dcn_small", "ppyoloe_small"])
def test_gives_paddles_detections_and_keeps_its_engine(name, start, cache, shared, tmp_path):
    model = shared.absolute() / "models" / name
    bundle = export_bundle(model, tmp_path / "bundle", "tensorrt-8.2", device="jetson-nano")
    timings = Path(os.environ.get("DEPLOYRT_TEST_TIMINGS", TIMINGS)).absolute()
    command = [bundle.folder / "infer.py", "--device", "gpu", "--use_trt", "True", "--verbose"]
    command += ["--cache_dir", cache / name, "--timing_cache", timings]
    for number, photo in enumerate(PHOTOS):
        done = start("8.0", *command, "--image", model.parents[1] / "images" / f"{photo}.jpg")
        (expected,) = expected_rows(model / "expected.npz", photo)
        print(photo, assert_parity(printed_rows(done), expected, bundle.nms))
        if number:
            assert "Loaded the saved engine" in done.stderr and "Building" not in done.stderr
    assert (tmp_path / "visualized_result.jpg").stat().st_size > 10_000


class FewLayers:
    def __init__(self, start, cache, folder):
        self._start, self._folder, self.cache = start, folder, cache / "few-layers"
        for engine in self.cache.glob("*.engine"):  # Their timings stay.
            engine.unlink()
        model = far_boxes_model(folder / "far.onnx")
        self.bundle = export_bundle(yolo_spec(model, labels=list("abcd")), folder / "bundle").folder
        feeds = {"images": np.random.default_rng(1).random((1, 3, 64, 64), np.float32)}
        np.savez(folder / "feeds.npz", **feeds)
        session = need("onnxruntime").InferenceSession(model, providers=["CPUExecutionProvider"])
        self._exact = session.run(None, feeds)[0]

    def run(self, series):
        """The log, and the largest errors of the coordinates and of the scores."""
        script = SCRIPTS / "raw_outputs.py"
        done = self._start(series, script, self.bundle, self.cache, "feeds.npz", "out.npz")
        with np.load(self._folder / "out.npz") as outputs:
            errors = np.abs(outputs["output0"] - self._exact)
        print(series, errors[:, :4].max(), errors[:, 4:].max())
        return done.stderr, errors[:, :4].max(), errors[:, 4:].max()


@pytest.fixture
def few_layers(start, cache, tmp_path):
    return FewLayers(start, cache, tmp_path)


@pytest.mark.parametrize(
    ("series", "flag"), [("8.0", "STRICT_TYPES"), ("8.2", "PREFER_PRECISION_CONSTRAINTS")]
)
def test_few_layers_keep_the_listed_nodes_in_fp32(few_layers, series, flag):
    log, box_error, score_error = few_layers.run(series)
    assert f"set_flag(BuilderFlag.{flag})" in log
    assert box_error < 0.02
    assert 1e-5 < score_error < 0.02  # The convolutions did run in FP16.


def test_few_layers_are_coarse_when_the_list_says_fp16(few_layers):
    """So it is the list that keeps them exact in the test above."""

    def unpin(settings):
        network = settings["network"]
        network.update(float16_nodes=network["float16_nodes"] + network["float32_nodes"])
        network.update(float32_nodes=[])

    edit_settings(few_layers.bundle, unpin)
    assert few_layers.run("8.0")[1] > 0.3


def test_few_layers_rebuild_a_damaged_engine(few_layers):
    assert "because none is saved" in few_layers.run("8.0")[0]
    (engine,) = few_layers.cache.glob("*.engine")
    os.truncate(engine, engine.stat().st_size // 2)
    log, box_error, _ = few_layers.run("8.0")
    assert "because the saved one is damaged" in log and box_error < 0.02
    log, box_error, _ = few_layers.run("8.0")
    assert "Loaded the saved engine" in log and "Building" not in log and box_error < 0.02
