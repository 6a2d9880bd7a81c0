import json
import subprocess
import sys

from support.tiny_models import tiny_detector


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
