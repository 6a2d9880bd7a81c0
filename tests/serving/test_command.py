"""The command, the examples and the load test, each as a user runs it."""

import http.client
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import cv2
import pytest
from support.serving import client_for, free_port, server_process, wait_until
from support.tiny_models import blotches

from deployrt.cli import main

pytest.importorskip("fastapi")
ROOT = Path(__file__).parents[2]


def refuses(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


@pytest.mark.parametrize(("stop", "replicas"), [(signal.SIGTERM, 2), (signal.SIGINT, 1)])
def test_serves_on_loopback_and_finishes_accepted_requests(
    tiny_path, tiny, picture, tmp_path, stop, replicas
):
    folder, log = tmp_path / "shop", tmp_path / "log"
    folder.mkdir()
    shutil.copy(tiny_path, folder)
    command = [sys.executable, "-m", "deployrt", "serve", "--port", "0", "--replicas", replicas]
    command += ["--model", folder, "--model", f"second={folder}"]
    with server_process(command, log, "Serving at") as process:
        url, port = re.search(r"(http://127\.0\.0\.1:(\d+))", log.read_text()).groups()
        unfinished = http.client.HTTPConnection("127.0.0.1", int(port), timeout=120)
        with client_for(url) as client, closing(unfinished):
            assert client.get("/health").json()["models"] == ["shop", "second"]
            assert client.get("/v1/models").json()["models"][1]["replicas"] == replicas
            length = {"Content-Length": str(len(picture))}
            unfinished.request("POST", "/v1/models/second/predict", picture[:100], length)
            wait_until(lambda: "deployrt_queue_length 1.0" in client.get("/metrics").text)

            process.send_signal(stop)
            wait_until(lambda: refuses(int(port)))
            unfinished.send(picture[100:])
            found = json.load(unfinished.getresponse())["detections"]
        assert [one["box"] for one in found] == tiny.predict(picture).boxes != []
        assert process.wait(120) == 0
    assert "Traceback" not in log.read_text()


def test_mistakes_are_found_before_any_model_loads(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, message in (
            (["--model", "absent", "--port", str(taken.getsockname()[1])], "Cannot listen"),
            (["--model", "a/absent", "--model", "b/absent"], "Two models are named absent"),
            (["--model", "a/b=absent"], "cannot name a model"),
            (["--model", "a", "--model", "b", "--size", "64"], "--size describes one model"),
        ):
            assert main(["serve", *arguments]) == 2
            assert message in capsys.readouterr().err


def test_missing_extra_names_its_cure():
    program = (
        "import sys; sys.modules['fastapi'] = None; import deployrt.serving.utils\n"
        "print('client'); from deployrt.serving.server import SimpleServer"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "client\n"
    assert ".[serve]" in done.stderr


def test_examples_talk_to_each_other(shared, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    port = free_port()
    server = [sys.executable, ROOT / "examples/serve_simple.py", "--port", port]
    server += ["--model_dir", shared / "models/picodet_s_trained"]
    client = [
        sys.executable,
        ROOT / "examples/serve_client.py",
        "--image",
        shared / "images/bus.jpg",
    ]
    with server_process(server, tmp_path / "log", "Uvicorn running"):
        url = f"http://127.0.0.1:{port}/fd/detect"
        output = subprocess.check_output([*client, "--url", url], text=True)
    labels = sorted(int(line.split()[-1]) for line in output.strip().splitlines()[1:])
    assert labels == [0, 0, 0, 5]  # Three people and the bus.


def test_load_test_runs(tiny_path, tmp_path):
    for seed in range(4):
        cv2.imwrite(str(tmp_path / f"{seed}.jpg"), blotches(seed=seed))
    command = [sys.executable, ROOT / "benchmarks/serving.py", "--images", tmp_path]
    command += ["--model", tiny_path, "--rounds", "1", "--requests", "16"]
    summary = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    assert (summary["requests"], summary["failed"], summary["wrong"]) == (16, 0, 0)
