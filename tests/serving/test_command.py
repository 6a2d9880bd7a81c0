"""The command, the examples and the load test, each as a user runs it."""

import http.client
import json
import os
import re
import runpy
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from unittest import mock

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


def run_script(name, *arguments):
    with mock.patch("sys.argv", [name, *map(str, arguments)]):
        runpy.run_path(str(ROOT / name), run_name="__main__")


def test_serves_as_its_flags_say_and_finishes_accepted_requests(tiny_path, tiny, picture, tmp_path):
    folder, log = tmp_path / "shop", tmp_path / "log"
    folder.mkdir()
    shutil.copy(tiny_path, folder)
    command = [sys.executable, "-m", "deployrt", "serve", "--port", "0", "--replicas", 2]
    command += ["--model", folder, "--model", f"second={folder}"]
    command += ["--conf", 0.3, "--classes", "0,2", "--agnostic-nms", "--cors", "*"]
    environment, key = os.environ | {"DEPLOYRT_API_KEY": "sesame"}, {"X-API-Key": "sesame"}
    with server_process(command, log, "Serving at", env=environment) as process:
        url, port = re.search(r"(http://127\.0\.0\.1:(\d+))", log.read_text()).groups()
        unfinished = http.client.HTTPConnection("127.0.0.1", int(port), timeout=120)
        with client_for(url) as client, closing(unfinished):
            assert client.get("/health").json()["models"] == ["shop", "second"]
            refused = client.post("/predict", content=picture, headers={"Origin": url})
            assert refused.status_code == 401
            assert refused.headers["Access-Control-Allow-Origin"] == "*"
            client.headers.update(key)
            listed = client.get("/v1/models").json()["models"][1]
            assert (listed["replicas"], listed["conf_threshold"]) == (2, 0.3)
            own = client.post(
                "/predict?conf_threshold=0.2&classes=&agnostic_nms=0", content=picture
            )
            assert own.json()["detections"] == tiny.predict(picture, 0.2).to_dict()["detections"]

            headers = {"Content-Length": str(len(picture)), **key}
            unfinished.request("POST", "/v1/models/second/predict", picture[:100], headers)
            wait_until(lambda: "deployrt_queue_length 1.0" in client.get("/metrics").text)
            process.send_signal(signal.SIGTERM)
            wait_until(lambda: refuses(int(port)))
            unfinished.send(picture[100:])
            found = json.load(unfinished.getresponse())["detections"]
        expected = tiny.predict(picture, 0.3, agnostic_nms=True).filter(classes=[0, 2])
        assert [one["box"] for one in found] == expected.boxes != []
        assert process.wait(120) == 0
    assert "sesame" not in log.read_text()
    assert "Traceback" not in log.read_text()


def test_mistakes_are_found_before_any_model_starts(tiny_path, capsys, monkeypatch):
    monkeypatch.delattr("deployrt.vision.loader.start_model")
    tiny = ["--port", "0", "--model", str(tiny_path)]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, message in (
            (["--model", "absent", "--port", str(taken.getsockname()[1])], "Cannot listen"),
            (["--model", "a/absent", "--model", "b/absent"], "Two models are named absent"),
            (["--model", "a/b=absent"], "cannot name a model"),
            (["--model", "a", "--model", "b", "--size", "64"], "--size describes one model"),
            ([*tiny, "--cors", "example.com"], "not an origin"),
            ([*tiny, "--classes", "person"], "no class 'person'"),
            ([*tiny, "--set", "topk=3"], "takes only conf_threshold"),
        ):
            assert main(["serve", *arguments]) == 2
            assert message in capsys.readouterr().err
    monkeypatch.setenv("DEPLOYRT_API_KEY", "")
    assert main(["serve", *tiny]) == 2
    assert "The API key is empty" in capsys.readouterr().err


def test_missing_extra_names_its_cure():
    program = (
        "import sys; sys.modules['fastapi'] = None; import deployrt.serving.utils\n"
        "print('client'); from deployrt.serving.server import SimpleServer"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "client\n"
    assert ".[serve]" in done.stderr


def test_examples_talk_to_each_other(shared, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("no_proxy", "*")
    port = free_port()
    server = [sys.executable, ROOT / "examples/serve_simple.py", "--port", port]
    server += ["--model_dir", shared / "models/picodet_s_trained"]
    with server_process(server, tmp_path / "log", "Uvicorn running"):
        url = f"http://127.0.0.1:{port}/fd/detect"
        run_script("examples/serve_client.py", "--image", shared / "images/bus.jpg", "--url", url)
    output = capsys.readouterr().out
    labels = sorted(int(line.split()[-1]) for line in output.strip().splitlines()[1:])
    assert labels == [0, 0, 0, 5]  # Three people and the bus.


def test_load_test_runs(tiny_path, tmp_path, capsys):
    for seed in range(4):
        cv2.imwrite(str(tmp_path / f"{seed}.jpg"), blotches(seed=seed))
    arguments = ["--images", tmp_path, "--model", tiny_path, "--rounds", 1, "--requests", 16]
    with pytest.raises(SystemExit, match="0"):
        run_script("benchmarks/serving.py", *arguments, "--lone")
    summary = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert summary["lone_ms"] > 0
    assert (summary["requests"], summary["failed"], summary["wrong"]) == (16, 0, 0)
