"""The command and the example, each with a Ray of its own."""

import json
import socket
import subprocess
import sys
from pathlib import Path

from support.serving import assert_loopback_only, client_for, free_port, server_process

import deployrt
from deployrt.cli import main


def test_predict_on_ray_writes_the_same_files(model_folder, photos, tmp_path):
    def arguments(name):
        outputs = ["--json", tmp_path / f"{name}.jsonl", "--output", tmp_path / name]
        return list(map(str, ["predict", photos, "--model", model_folder, *outputs]))

    def written(name):
        copies = {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}
        lines = (tmp_path / f"{name}.jsonl").read_text().splitlines()
        return copies, list(map(json.loads, lines))

    code = main(arguments("alone"))
    command = [sys.executable, "-m", "deployrt", *arguments("ray"), "--ray", "--workers", "2"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == code == 3, done.stderr  # One file is broken.
    assert written("ray") == written("alone")
    assert [len(part) for part in written("ray")] == [12, 13]


def test_dead_address_is_a_clear_error(model_folder, photos, capsys):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        arguments = [str(photos), "--model", str(model_folder), "--no-save", "--ray", address]
        assert main(["predict", *arguments]) == 5
    assert f"Cannot connect to Ray at {address}" in capsys.readouterr().err


def test_ray_serve_example(model_folder, shared, tmp_path):
    port, photo = free_port(), (shared / "images/bus.jpg").read_bytes()
    example = Path(__file__).parents[2] / "examples/ray_serve.py"
    command = [sys.executable, example, "--model", model_folder, "--port", port]
    with (
        server_process(command, tmp_path / "log", "Serving at") as process,
        client_for(f"http://127.0.0.1:{port}") as client,
    ):
        answer = client.post("/", content=photo).json()
        assert client.post("/", content=b"not a photo").status_code == 400
        assert_loopback_only(process.pid)
    assert process.returncode == 0
    with deployrt.load(model_folder) as model:
        assert answer["boxes"] == model.predict(photo).boxes
    assert "bus" in answer["classes"]
