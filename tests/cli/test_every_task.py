"""Each command on a tiny model of each task."""

import pickle
from pathlib import Path
from typing import NamedTuple

import cv2
import pytest
from support.classifiers import tiny_classifier
from support.ocr import tiny_page, tiny_pipeline
from support.pixel_models import spots, stripes, tiny_poser, tiny_segmenter
from support.tiny_models import blotches, option_for
from support.yolo_tasks import write_task

import deployrt
from deployrt.bench.backend import measure
from deployrt.jobs.text import json_text
from deployrt.scaleout.worker import Job, Worker

BACKEND = "--backend", "onnxruntime"


class Case(NamedTuple):
    finds: str
    folder: Path
    image: Path


def yolo(task):
    return lambda folder: write_task(folder / "model.onnx", task, metadata={"task": task})


TASKS = {
    "boxes with masks": (yolo("segment"), blotches(64, 96)),
    "boxes with keypoints": (yolo("pose"), blotches(64, 96)),
    "rotated boxes": (yolo("obb"), blotches(64, 96)),
    "label maps": (tiny_segmenter, stripes(40, 60)[0]),
    "classes": (tiny_classifier, stripes(40, 60)[0]),
    "keypoints": (tiny_poser, spots(64, 48, [(10, 20), (30, 30), (20, 50)])),
    "text": (tiny_pipeline, tiny_page()),
}


@pytest.fixture(scope="module", params=TASKS)
def case(request, tmp_path_factory):
    write, pixels = TASKS[request.param]
    folder, image = tmp_path_factory.mktemp("model"), tmp_path_factory.mktemp("in") / "a.png"
    write(folder)
    cv2.imwrite(str(image), pixels)
    return Case(request.param, folder, image)


def test_predict_and_a_worker_of_ray_give_the_same(cli, case, monkeypatch):
    ran = cli("predict", case.image, "--model", case.folder, "-o", "out", "--json", "-", *BACKEND)
    assert ran.code == 0, ran.err
    assert (cv2.imread("out/a_annotated.png") != cv2.imread(str(case.image))).any()

    monkeypatch.setattr(deployrt.log.logger, "handlers", [])  # A worker adds one for its life.
    job = Job(str(case.folder), option_for("onnxruntime"), {}, "show", {}, None)
    result, _ = pickle.loads(pickle.dumps(Worker(job, attempts=None)._predict(str(case.image))))
    answer = result.to_dict(tidy=True)
    assert len(result) and json_text({key: ran.json[key] for key in answer}) == json_text(answer)


def test_verify_speaks_of_what_the_model_finds(cli, case):
    ran = cli("verify", case.folder, case.image, "--backend", "openvino")
    assert ran.code == 0, ran.err
    title, _, columns, row = ran.out.splitlines()
    assert f"Comparing {case.finds} in 1 image" in title and row.split()[2] == "agrees"
    assert ("box" in columns) == (case.finds not in ("label maps", "classes", "keypoints"))
    assert ("score" in columns) == (case.finds != "label maps")


def test_inspect(cli, case):
    facts = cli("inspect", case.folder, "--json", *BACKEND).json
    assert facts["finds"] == case.finds and facts["backends"][0]["runs"]
    assert f"{facts['task']} ({case.finds})" in cli("inspect", case.folder, "--no-backends").out


def test_bench_times_each_stage(case):
    row = measure(str(case.folder), option_for("onnxruntime"), cv2.imread(str(case.image)), 0.001)
    assert row["detections"] and min(row["stages_ms"].values()) > 0
    assert ("recognition" if case.finds == "text" else "network") in row["stages_ms"]


@pytest.mark.parametrize("flag", ["--output", "--bundle"])
def test_export_refuses_it_by_name(cli, case, here, flag):
    ran = cli("export", case.folder, flag, "out.onnx")
    assert ran.code == 4 and f"which finds {case.finds}." in ran.err and str(case.folder) in ran.err
    assert not any(here.iterdir())
