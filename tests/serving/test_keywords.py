"""Keywords on every route, and replaced methods."""

from dataclasses import replace

import numpy as np
import pytest
from support.serving import payload, serving

import deployrt
from deployrt.report import Report
from deployrt.vision.utils import fd_result_to_json

pytest.importorskip("fastapi")


@pytest.fixture(scope="module")
def client(tiny, tiny_path):
    from deployrt.serving.handler import VisionModelHandler

    class Handler(VisionModelHandler):
        pass

    class Own(deployrt.YOLOv8):
        def predict(self, image, **keywords):
            return super().predict(image, **keywords).filter(classes=[0])

    simple = deployrt.serving.server.SimpleServer()
    with Own(tiny_path) as own:
        simple.register("batched", VisionModelHandler, tiny)
        simple.register("handler", Handler, tiny)
        simple.register("own", VisionModelHandler, own)
        app = deployrt.serving.create_app({"m": tiny, "own": own})
        app.mount("/simple", simple)
        with serving(app) as client:
            yield client


@pytest.mark.parametrize(
    "route", ["/fd/m", "/fd/own", "/simple/batched", "/simple/handler", "/simple/own"]
)
def test_base64_routes_obey_thresholds_wherever_they_are(client, tiny, picture, route):
    def expected(**keywords):
        found = tiny.predict(picture, **keywords)
        return {"result": fd_result_to_json(found.filter(classes=[0]) if "own" in route else found)}

    conf, iou = {"conf_threshold": 0.3}, {"nms_iou_threshold": 0.01}
    both = expected(**conf, **iou)
    assert both not in (expected(), expected(**conf), expected(**iou))
    for query, parameters in (
        (conf | iou, {}),
        ({}, conf | iou),
        (conf, iou),
        (conf | {"nms_iou_threshold": 0.9}, iou),
    ):
        assert client.post(route, params=query, json=payload(picture, **parameters)).json() == both
    assert client.post(f"{route}?conf_threshold=50", json=payload(picture)).status_code == 422


@pytest.mark.parametrize("route", ["/fd/m", "/simple/batched", "/simple/handler"])
def test_base64_routes_take_classes_and_data_urls(client, tiny, picture, route):
    found = tiny.predict(picture, agnostic_nms=True)
    assert found != tiny.predict(picture)
    expected = {"result": fd_result_to_json(found.filter(classes=[0, 2]))}
    sent = payload(picture, classes=[0, 2], agnostic_nms=True)
    assert client.post(route, json=sent).json() == expected
    sent = {"data": {"image": f"data:image/bmp;base64,{sent['data']['image']}"}}
    answer = client.post(f"{route}?classes=0&classes=2&agnostic_nms=true", json=sent)
    assert answer.json() == expected


def test_misspelt_or_misplaced_threshold_is_refused(client, picture):
    answer = client.post("/fd/m?conf=0.5", json=payload(picture))
    assert (answer.status_code, "conf_threshold" in answer.text) == (422, True)
    misplaced = payload(picture)
    misplaced["data"]["conf_threshold"] = 0.5
    answer = client.post("/fd/m", json=misplaced)
    assert (answer.status_code, "in parameters" in answer.text) == (400, True)


def test_replaced_predict_answers_uploads_too(client, tiny, picture):
    found = client.post("/v1/models/own/predict", content=picture).json()["detections"]
    assert {one["label_id"] for one in found} == {0} != set(tiny.predict(picture).label_ids)


def test_replaced_batch_predict_answers_while_it_is_there(client, tiny, picture, monkeypatch):
    expected, edited = tiny.predict(picture).to_dict()["detections"], tiny.predict(picture)[0]
    edited.scores = [np.float64(0.25)]
    with monkeypatch.context() as patch:
        patch.setattr(type(tiny), "batch_predict", lambda model, images: [edited])
        (found,) = client.post("/predict", content=picture).json()["detections"]
        assert found["score"] == 0.25
        edited.scores = [float("nan")]  # It must not pass for a null.
        alone = {"Connection": "close"}
        assert client.post("/predict", content=picture, headers=alone).status_code == 500
    assert client.post("/predict", content=picture).json()["detections"] == expected


def test_backend_is_reported_afresh(client, tiny, monkeypatch):
    assert client.get("/v1/models").json()["models"][0]["backend"] == "openvino"
    moved = Report((replace(tiny.report.chosen, backend="tensorrt", precision="fp16"),))
    monkeypatch.setattr(type(tiny), "report", moved)
    listed = client.get("/v1/models").json()["models"][0]
    assert (listed["backend"], listed["precision"]) == ("tensorrt", "fp16")


def test_simple_server_leaves_every_path_to_its_program():
    assert deployrt.serving.server.SimpleServer().openapi()["paths"] == {}
