import json
import subprocess
import sys

import cv2
import pytest
from support.tiny_models import blotches, tiny_detector
from support.videos import moving, record


def bench(*words):
    command = [sys.executable, "-m", "deployrt", "bench", *map(str, words), "--seconds", "0.05"]
    return subprocess.run(command, capture_output=True, text=True)


def test_every_backend_is_timed_or_explained(tmp_path):
    done = bench(tiny_detector(tmp_path / "m.onnx"), "--json", "--device", "cpu")
    assert done.returncode == 0, done.stderr
    rows = {row["backend"]: row for row in json.loads(done.stdout)["backends"]}
    assert list(rows) == ["openvino", "onnxruntime", "paddle"] and rows["paddle"]["error"]
    row = rows["openvino"]
    assert 0 < row["median_ms"] <= row["p99_ms"] and row["detections"] and row["stream_fps"] > 0
    assert list(row["stages_ms"]) == ["preprocess", "network", "nms"]
    assert sys.platform != "linux" or row["peak_host_mb"] > 20


def test_the_table_and_the_exit_codes(tmp_path):
    model = tiny_detector(tmp_path / "m.onnx")
    header, row, _ = bench(model, "--backend", "openvino").stdout.splitlines()
    assert header.split()[:3] == ["backend", "median", "p99"] and row.startswith("openvino FP32")
    assert bench(model, "--device", "gpu:99").returncode == 5
    assert bench(tmp_path / "missing.onnx").returncode == 4


def test_jobs_are_timed_beside_their_floors(tmp_path):
    model, folder = tiny_detector(tmp_path / "m.onnx"), tmp_path / "photos"
    folder.mkdir()
    for seed in range(3):
        cv2.imwrite(str(folder / f"{seed}.jpg"), blotches(seed=seed))
    (folder / "broken.jpg").write_bytes(b"not a photo")
    record(tmp_path / "clip.mp4", moving(4))
    sources = ("--source", folder, "--source", tmp_path / "clip.mp4")
    done = bench(model, *sources, "--backend", "openvino", "--json")
    assert done.returncode == 0, done.stderr
    (row,) = json.loads(done.stdout)["backends"]
    assert [(job["pictures"], job["failed"]) for job in row["jobs"]] == [(3, 1), (4, 0)]
    for job in row["jobs"]:
        floor = min(row["network_per_second"], job["decoder_per_second"])
        assert job["of_floor"] == pytest.approx(job["per_second"] / floor)
