"""The examples for classes, label maps and keypoints, in this process."""

import runpy
import sys
from pathlib import Path

import cv2
import pytest
from support.classifiers import tiny_classifier
from support.pixel_models import stripes, tiny_poser, tiny_segmenter
from support.tiny_models import tiny_detector

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("task", "words", "printed", "saved"),
    [
        ("classification", "--model classes --topk 2", "ids: 6, 0, \n", "visualized_result.jpg"),
        ("segmentation", "--model maps", "50.0%  0", "vis_img.png"),
        ("keypoints", "--model pose", "num_joints:3", "visualized_result.jpg"),
        (
            "keypoints",
            "--tinypose_model_dir pose --det_model_dir boxes.onnx",
            "KeyPointDetectionResult",
            "visualized_result.jpg",
        ),
    ],
)
def test_it_prints_and_draws(here, monkeypatch, capsys, task, words, printed, saved):
    (here / "classes").mkdir()
    tiny_classifier(here / "classes"), tiny_segmenter(here / "maps"), tiny_poser(here / "pose")
    tiny_detector(here / "boxes.onnx")
    cv2.imwrite("a.png", stripes(64, 96)[0])
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr("deployrt.set_logger", lambda **levels: None)  # They would outlive it.
    monkeypatch.setattr("logging.basicConfig", lambda **settings: None)
    monkeypatch.setattr(sys, "argv", ["", *words.split(), "--image", "a.png", "--backend", "ort"])
    runpy.run_path(str(EXAMPLES / f"infer_{task}.py"))
    del sys.modules["common"]
    assert printed in capsys.readouterr().out
    assert cv2.imread(saved).shape == (64, 96, 3)
