"""FastDeploy programs with only the import changed, against what FastDeploy 1.0.7 printed.

record.py makes the recordings.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

import deployrt as fd
from deployrt.extras import require

HERE = Path(__file__).parent


@pytest.fixture
def run(monkeypatch, capsys):
    def ours_and_theirs(name, *arguments):
        source = (HERE / f"programs/{name}.py").read_text()
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        exec(source.replace("import fastdeploy as fd", "import deployrt as fd"), {})
        ours = json.loads(capsys.readouterr().out.rpartition("RECORD")[2])
        return ours, json.loads((HERE / f"recorded/{name}.json").read_text())

    return ours_and_theirs


@pytest.fixture
def data(shared):
    try:
        require("onnxruntime", "onnxruntime")
    except fd.BackendError as error:
        pytest.skip(str(error))
    return shared


def assert_same_detections(ours, theirs):
    assert ours.keys() == theirs.keys()
    for case, rows in theirs.items():
        assert np.shape(ours[case]) == np.shape(rows), case
        difference = np.abs(np.subtract(ours[case], rows))
        assert (difference <= [0, 0.002, 0.5, 0.5, 0.5, 0.5]).all(), (case, difference)


def test_names_signatures_and_defaults(run):
    ours, theirs = run("surface")
    for kind, members in theirs["enums"].items():
        assert members.items() <= ours["enums"][kind].items()
    for owner, methods in theirs["signatures"].items():
        for name, signature in methods.items():
            takes_anything = [["args", None], ["kwargs", None]]
            found = ours["signatures"][owner][name]
            assert found == signature or found[-2:] == takes_anything, name
    theirs["settings"]["YOLOv5Preprocessor"]["stride"] = "32"  # FastDeploy says True.
    del theirs["settings"]["paddle_infer_option"]["ipu_option"]
    for owner, settings in theirs["settings"].items():
        assert settings.items() <= ours["settings"][owner].items(), owner
    for name in set(theirs["classes"]) - set(ours["classes"]) - {"FastDeployModel"}:
        with pytest.raises(fd.UnsupportedModelError, match=name):
            getattr(fd.vision.detection, name)("model", "params", "config")


def test_paddledet_model_and_its_parts(run, data):
    ours, theirs = run("paddledet", data)
    assert_same_detections(ours.pop("detections"), theirs.pop("detections"))
    # Cubic resizing differs by one level between OpenCV's versions.
    for found, wanted in zip(ours.pop("tensor_values"), theirs.pop("tensor_values"), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1 / 255 / 0.224)
    np.testing.assert_allclose(ours.pop("raw_values"), theirs.pop("raw_values"), atol=1)
    assert ours == theirs


def test_nms_outside_the_graph(run):
    ours, theirs = run("exclude_nms")
    assert ours == theirs


def test_yolo_models_and_their_parts(run, data):
    ours, theirs = run("yolo", data)
    assert_same_detections(ours.pop("detections"), theirs.pop("detections"))
    for name in theirs:
        assert ours[name].pop("corner") == pytest.approx(theirs[name].pop("corner"), abs=1e-4)
    assert ours == theirs


def test_classes_label_maps_and_keypoints(run, data):
    ours, theirs = run("tasks", data)
    close = ours.pop("close")
    for name, values in theirs.pop("close").items():
        np.testing.assert_allclose(close[name], values, atol=2e-4, err_msg=name)
    # FastDeploy resizes 8-bit pixels, where PaddleSeg resizes floats.
    np.testing.assert_allclose(ours.pop("map scores"), theirs.pop("map scores"), atol=0.005)
    # It misplaces joints whose fit reaches the edge of the heat map: 24 by 32 cells of 20 pixels.
    found, wanted = np.array(ours.pop("places")), np.array(theirs.pop("places"))
    cells = (found - (240, 160)) / 20 + (12, 16)
    inner = ((cells > 2.5) & (cells < (20.5, 28.5))).all(axis=1)
    assert inner.sum() > 5
    np.testing.assert_allclose(found[inner], wanted[inner], atol=0.1)
    assert ours == theirs
