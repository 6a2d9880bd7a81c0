"""NMS across classes, and thresholds by class."""

import io
import json

import cv2
import pytest
from support.tiny_models import blotches, option_for, tiny_detector

import deployrt
from deployrt.jobs import predict_all

QUIETLY = ("--backend", "onnxruntime", "--no-save", "--json")


@pytest.fixture
def predict(cli, here):
    tiny_detector(here / "tiny.onnx")
    cv2.imwrite("a.png", blotches(64, 64))
    return lambda *words, to="-": cli("predict", "a.png", "-m", "tiny.onnx", *words, *QUIETLY, to)


def test_a_van_is_not_both_car_and_truck(cli, shared):
    photo = shared / "coco_val50" / "val2017" / "000000174482.jpg"
    words = "predict", photo, "-m", shared / "models" / "yolov8n_trained", "--conf", "0.4"
    assert cli(*words, *QUIETLY, "-").json["counts"] == {"car": 4, "bicycle": 1, "truck": 1}
    assert cli(*words, "--agnostic-nms", *QUIETLY, "-").json["counts"] == {"car": 4, "bicycle": 1}


def test_a_class_may_need_less_or_more_than_the_rest(predict):
    every = predict("--conf", "0.1").json["detections"]
    needed = {0: 0.1, 1: 0.5, 2: 1.0}
    expected = [one for one in every if one["score"] > needed[one["label_id"]]]
    assert expected != predict().json["detections"]
    assert min(one["score"] for one in expected) < 0.5
    assert predict("--class-conf", "0=0.1, 2=1").json["detections"] == expected

    lines = io.StringIO()
    with deployrt.load("tiny.onnx", option_for("onnxruntime")) as model:
        predict_all(model, "a.png", json_lines=lines, class_conf={0: 0.1, 2: 1})
    assert json.loads(lines.getvalue())["detections"] == expected


def test_a_job_does_not_resume_with_other_thresholds(predict):
    assert predict("--class-conf", "0=0.6", to="found.jsonl").code == 0
    assert predict("--class-conf", "0=0.6", "--resume", to="found.jsonl").code == 0
    assert predict("--class-conf", "0=0.7", "--resume", to="found.jsonl").code == 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["0.3"], "expected pairs like"),
        (["0=30"], "from 0 to 1"),
        (["cat=0.3"], "no class 'cat'"),
    ],
)
def test_bad_thresholds_name_the_cause(predict, words, cause):
    ran = predict("--class-conf", *words)
    assert ran.code == 2 and cause in ran.err
