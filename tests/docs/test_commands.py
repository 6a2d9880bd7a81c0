"""The README's and the walkthrough's commands, run as they are written there.

A block of text or JSON after a command is what that command must print.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import cv2
import pytest
from support.file_server import mirror, tar_of, tree
from support.serving import free_port, server_process

ROOT = Path(__file__).resolve().parents[2]
# Installing and testing, which CI itself does.
SETUP = ("python3 -m venv ", ". .venv/bin/activate", "pip install ", "bash .ci/test")
DECIMAL = r"\d+\.\d+"


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A folder with the examples, in a shell where the environment is active and has no GPU."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "bin").mkdir()
    for name, words in (("python", ""), ("deployrt", "-m deployrt")):
        script = tmp_path / "bin" / name
        script.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {words} "$@"\n')
        script.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(autouse=True)
def model_host():
    """Automatic, so that no Paddle or YOLO model is fetched from its real host."""
    with mirror() as server:
        yield server


def follow(page):
    """Run a page from top to bottom. Gives each finished command's process, by its words."""
    text = (ROOT / page).read_text("utf-8").replace("8000", str(free_port()))
    ran, last = {}, None
    with ExitStack() as servers:
        for language, block in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", text):
            if language == "python":
                last = ran["python"] = run(["python", "-c", block])
            elif language == "sh":
                for command in re.split(r"\n| && ", block.strip()):
                    if command.startswith("deployrt serve"):
                        words = shlex.split(command)
                        servers.enter_context(server_process(words, Path("log"), "Serving at"))
                    elif not command.startswith(SETUP):
                        last = ran[command] = run(["sh", "-c", command])
            elif language == "json":
                assert_shows(json.dumps(json.loads(last.stdout)), json.dumps(json.loads(block)))
            else:
                assert_shows(last.stdout, block)
    return ran


def run(words):
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, f"{words[-1]}\n{done.stderr}"
    return done


def assert_shows(printed, shown):
    """``...`` stands for any lines, and a decimal for whatever rounds to about that."""
    pattern = ""
    for index, part in enumerate(re.split(rf"(?m)({DECIMAL}|^\.\.\.\n)", shown)):
        pattern += re.escape(part) if index % 2 == 0 else ".*" if ".." in part else f"({DECIMAL})"
    found = re.search(pattern, printed, re.DOTALL)
    assert found, printed
    for real, rounded in zip(found.groups(), re.findall(DECIMAL, shown), strict=True):
        last_place = 10 ** -len(rounded.partition(".")[2])
        assert float(real) == pytest.approx(float(rounded), abs=2 * last_place), printed


def test_the_readme(clone, shared, model_host):
    # A small network of the family stands in for the official download.
    name, files = "ppyoloe_crn_l_300e_coco", tree(shared / "models" / "ppyoloe_small")
    model_host.files[f"{name}.tgz"] = tar_of({f"{name}/{n}": one for n, one in files.items()}, "w")
    first, program, example = follow("README.md").values()

    assert first.stdout.splitlines()[0].endswith("coffee.jpg: 1 cup, 1 dining table, 1 spoon")
    assert "CC0" in first.stderr and "coffee_annotated.jpg" in first.stderr
    assert cv2.imread("predictions/coffee_annotated.jpg").shape == (400, 600, 3)
    assert program.stdout.startswith("['person'] [[") and "openvino" in program.stdout
    assert example.stdout.startswith("DetectionResult: ") and "not on tensorrt" in example.stderr
    assert cv2.imread("visualized_result.jpg").shape == (400, 600, 3)


def test_the_walkthrough(clone, shared):
    pytest.importorskip("tritonclient.http")
    # In place of the download, which would land in the cache that other tests share.
    Path("yolov8n").symlink_to(shared / "models" / "yolov8n_trained")
    assert len(follow("docs/walkthrough.md")) >= 4
    assert Path("door.csv").read_text("utf-8-sig").count('"line 1 in"') == 2
    assert Path("door/door_annotated.mp4").exists()
    assert Path("predictions/labels/cat.txt").read_text().startswith("17 ")
    for picture in ("predictions/crops/cat/cat_1.jpg", "tableware.jpg", "curves.png"):
        assert cv2.imread(picture) is not None
    assert len(Path("counts.jsonl").read_text().splitlines()) == 3 + 4
    copies = sorted(path.name for path in Path("predictions").rglob("*_annotated.*"))
    assert [name.partition("_")[0] for name in copies] == ["astronaut", "cat", "clip", "coffee"]
