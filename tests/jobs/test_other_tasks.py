"""The commands know no task, so a classifier runs through each."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from support.classifiers import tiny_classifier
from support.videos import play

import deployrt
from deployrt.cli import main
from deployrt.jobs import evaluate_model


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return str(tiny_classifier(tmp_path_factory.mktemp("colours")))


def test_predict_and_resume(classifier, capsys):
    words = ["predict", "in", "-m", classifier, "--set", "topk=2", "--json", "found"]
    assert main(words) == 0
    whole = capsys.readouterr().out.splitlines()
    lines = [json.loads(line) for line in Path("found").read_text().splitlines()]
    assert [sum(line["counts"].values()) for line in lines] == [2] * 52
    assert len(play("predictions/a_annotated.mp4")[0]) == 20
    assert main([*words, "--resume"]) == 0
    assert capsys.readouterr().out.splitlines() == whole[12:]


@pytest.mark.parametrize("flags", [["--iou", "0.5"], ["--coco", "coco.json"], ["--task", "detect"]])
def test_what_is_for_boxes_is_refused(classifier, flags):
    Path("coco.json").write_text("earlier")
    assert main(["predict", "in", "-m", classifier, *flags]) in (2, 4)
    assert Path("coco.json").read_text() == "earlier" and not list(Path().glob("predictions/*"))


def test_eval_and_verify(classifier, capsys):
    cv2.imwrite("red.png", np.full((40, 60, 3), (0, 0, 255), np.uint8))
    cv2.imwrite("blue.png", np.full((40, 60, 3), (255, 0, 0), np.uint8))
    with deployrt.load(classifier) as model:
        red = model.predict("red.png").label_ids[0]
        Path("truth.txt").write_text(f"red.png {red}\nblue.png {red}\n")
        metrics = evaluate_model(model, ".", "truth.txt").metrics
    assert metrics["top1"] == 0.5
    assert main(["eval", "-m", classifier, "--images=.", "--annotations=truth.txt", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["metrics"] == metrics
    assert main(["verify", classifier, "red.png", "--backend", "openvino"]) == 0
