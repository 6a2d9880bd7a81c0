"""Tiles as users reach them: in each command, in the server and in Python."""

import json
import pickle
import runpy
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support import zoo
from support.backends import options_or_skip
from support.tiny_models import assert_same_detections, blotches, option_for, tiny_detector

import deployrt
from deployrt.cli import main

ORT = ("--backend", "onnxruntime", "--no-compare")


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*words, code=0):
        capfd.readouterr()
        ended, printed = main(list(map(str, words))), capfd.readouterr()
        assert ended == code, printed.err
        return printed

    return run


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A network of 64 pixels, and a picture of 2 x 3 tiles."""
    folder = tmp_path_factory.mktemp("tiny")
    cv2.imwrite(str(folder / "wide.png"), blotches(100, 150))
    return tiny_detector(folder / "model.onnx"), folder / "wide.png"


def test_small_objects_in_a_large_picture(cli, shared):
    picture = np.full((640, 3000, 3), 114, np.uint8)
    photo = cv2.resize(cv2.imread(str(shared / "images/zidane.jpg")), (128, 72), interpolation=3)
    picture[300:372, 590:718] = photo  # The first border passes through one of the two men.
    cv2.imwrite("survey.png", picture)
    model = shared / "models/yolov8n_trained"
    words = ["predict", "survey.png", "-m", model, "--classes", "person", "--json", "-"]

    plain = cli(*words, "--no-save")
    assert json.loads(plain.out)["detections"] == []
    assert "shrunk more than four times" in plain.err and "--tile 640" in plain.err

    tiled = cli(*words, "--tile", 640, "--conf", 0.4)
    boxes = np.array([one["box"] for one in json.loads(tiled.out)["detections"]])
    heads = [[640, 330], [690, 315]]
    assert len(boxes) == len(heads)
    for box, head in zip(boxes[boxes[:, 0].argsort()], heads, strict=True):
        assert (box[:2] < head).all() and (box[2:] > head).all() and 365 < box[3] < 376
    assert "shrunk" not in tiled.err
    assert cv2.imread("predictions/survey_annotated.png").shape == picture.shape


def test_the_map_of_mosaics(cli, shared, tmp_path):
    """Without tiles it is 0.092, and SAHI's is 0.298."""
    runpy.run_path(str(shared / "tracking/mosaic.py"))["build"](tmp_path, 0.5)
    data = ["--images", ".", "--annotations", "annotations.json"]
    model = shared / "models/yolov8n_trained"
    report = json.loads(cli("eval", "-m", model, *data, "--tile", 640, "--json").out)
    assert report["metrics"]["map"] >= 0.30
    assert (report["tile"], report["conf"]) == ([640, 640], 0.01)


def test_every_way_in_python_agrees(tiny, caplog):
    path, picture = tiny
    with deployrt.load(path, option_for("onnxruntime"), tile=64) as model:
        (plain,) = model.parts
        result = model.predict(picture, 0.6)
        assert len(result) and result != plain.predict(picture, 0.6)
        assert result.source == str(picture) and min(result.scores) > 0.6
        for one, keywords in ((model, {}), (plain, {"tile": 64})):
            assert one.predict(picture, conf_threshold=0.6, **keywords) == result
            assert one.batch_predict([picture], 0.6, **keywords) == [result]
            assert list(one.stream(picture, 0.6, **keywords)) == [result]
        assert model.predict(picture, tile=200) == plain.predict(picture)
        assert len(model.predict(picture, 0.6, agnostic_nms=True)) < len(result)
        model.nms = replace(model.nms, score_threshold=0.6)
        for twin in (model.clone(), pickle.loads(pickle.dumps(model))):
            with twin:
                assert twin.predict(picture) == result

        assert "shrunk" not in caplog.text
        plain.batch_predict([blotches(40, 1300), blotches(40, 1400)])
        assert caplog.text.count("pass tile=640") == 1


def test_the_server(tiny):
    pytest.importorskip("fastapi")
    from starlette.testclient import TestClient

    path, picture = tiny
    with deployrt.load(path, option_for("onnxruntime"), tile=64) as model:
        expected = model.predict(picture, 0.6).to_dict()["detections"]
        with TestClient(deployrt.serving.create_app({"survey": model})) as client:
            answer = client.post("/predict?conf_threshold=0.6", content=picture.read_bytes())
            refused = client.post("/predict?tile=32", content=picture.read_bytes())
    assert answer.json()["detections"] == expected and refused.status_code == 422


def test_the_other_commands(cli, tiny):
    path, picture = tiny
    facts = json.loads(cli("inspect", path, "--tile", "64x96", "--no-backends", "--json").out)
    assert facts["settings"]["tile"] == [64, 96]
    assert "agrees" in cli("verify", path, picture, "--tile", 64, "--backend", "openvino").out

    job = ["predict", picture, "-m", path, *ORT, "--json", "lines.jsonl", "--no-save"]
    cli(*job, "--tile", 64)
    assert "other" in cli(*job, "--tile", 96, "--resume", code=2).err
    assert "--tile 640" in cli(*job, "--tile-overlap", 0.3, code=2).err


def test_other_tasks_are_refused_by_name(shared):
    with pytest.raises(deployrt.OptionError, match=r"tile= is for detectors.* is a YOLOv8Cls"):
        deployrt.load(zoo.open_entry("yolov8n_cls", shared).path, tile=640)


def test_tiles_share_batches_on_the_fused_path(tiny, monkeypatch):
    path, picture = tiny
    with deployrt.load(path, option_for("onnxruntime"), tile=64) as model:
        expected = model.predict(picture, 0.6)
    option = options_or_skip("fake-tensorrt", monkeypatch)(max_batch_size=4)
    with deployrt.load(path, option, tile=64) as model:
        model.parts[0].network_seconds = runs = []
        assert_same_detections(model.predict(picture, 0.6), expected)
    assert len(runs) == 2  # For six tiles and the whole picture.


@pytest.mark.gpu
def test_on_the_gpu(shared):
    path, picture = shared / "models/yolov8n_trained", shared / "images/bus.jpg"
    found = []
    for name in ("onnxruntime-cuda+cuda-bindings", "onnxruntime"):
        with deployrt.load(path, options_or_skip(name)(), tile=640) as model:
            found.append(model.predict(picture, 0.6))
    assert len(found[0]) == len(found[1]) > 0
    gaps = np.abs(found[0].boxes_array[:, None] - found[1].boxes_array).max(axis=2)
    assert gaps.min(axis=0).max() < 2
