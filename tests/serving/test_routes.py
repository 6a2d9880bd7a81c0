import base64
import json
import select
import socket

import cv2
import numpy as np
import pytest
from support.serving import payload, serving

import deployrt
from deployrt.vision.utils import json_to_detection

pytest.importorskip("fastapi")
TENSOR = {"name": "image", "datatype": "BYTES", "shape": [1]}


@pytest.fixture(scope="module")
def strict(picodet):
    with picodet.clone() as model:
        model.postprocessor.conf_threshold = 0.7
        yield model


@pytest.fixture(scope="module")
def client(picodet, strict, as_the_command):
    with as_the_command(deployrt.serving.create_app({"pico": picodet, "strict": strict})) as client:
        yield client


def scores(response):
    assert response.status_code == 200, response.text
    return [detection["score"] for detection in response.json()["detections"]]


def test_upload_gives_the_models_own_answer(client, picodet, photos):
    from deployrt.serving.tasks import Prediction

    expected = picodet.predict(photos[1])
    answer = client.post("/predict", files={"image": photos[1]}).json()
    Prediction.model_validate(answer)
    assert (answer["model"], answer["width"], answer["height"]) == ("pico", 401, 300)
    assert len(expected) > 0
    assert [found["box"] for found in answer["detections"]] == expected.boxes
    assert [found["class"] for found in answer["detections"]] == expected.class_names
    assert client.post("/v1/models/pico/predict", content=photos[1]).json() == answer
    assert client.post("/predict", content=iter([photos[1][:9], photos[1][9:]])).json() == answer


def test_thresholds_hold_for_one_request(client, picodet, photos):
    photo, wanted = photos[1], {"conf_threshold": 0.3, "nms_iou_threshold": 0.9}
    expected = picodet.predict(photo, **wanted)
    assert scores(client.post("/predict", content=photo, params=wanted)) == expected.scores
    assert scores(client.post("/predict", files={"file": photo}, data=wanted)) == expected.scores
    answer = client.post("/fd/pico", json=payload(photo, other="ignored", **wanted)).json()
    assert json_to_detection(answer["result"]) == expected
    assert scores(client.post("/predict", content=photo)) == picodet.predict(photo).scores
    assert len(picodet.predict(photo, 0.3)) < len(expected) < len(picodet.predict(photo))


def test_classes_as_people_write_them(client, picodet, photos):
    found = picodet.predict(photos[1])
    names = list(dict.fromkeys(found.class_names))[:2]
    expected = found.filter(classes=names).scores
    assert 0 < len(expected) < len(found)
    for sent in (
        {"content": photos[1], "params": {"classes": ", ".join(names).title()}},
        {"content": photos[1], "params": {"classes": list(map(picodet.labels.index, names))}},
        {"files": {"image": photos[1]}, "data": {"classes": names}},
        {"json": {"image": base64.b64encode(photos[1]).decode(), "classes": names}},
    ):
        assert scores(client.post("/predict", **sent)) == expected
    assert "Did you mean 'person'" in client.post("/predict?classes=persn", content=b"x").text
    for classes in ("person," * 9999, "9" * 5000, [[0]], True):
        refused = client.post("/predict", json={"image": "abcd", "classes": classes})
        assert refused.status_code == 422


def test_large_data_url_in_a_form(client, photos):
    image = cv2.resize(cv2.imdecode(np.frombuffer(photos[1], np.uint8), 1), (640, 480))
    text = base64.b64encode(cv2.imencode(".bmp", image)[1]).decode()
    assert len(text) > 1 << 20  # Starlette's usual limit for a field.
    field = {"image": (None, f"data:image/bmp;base64,{text}")}
    assert client.post("/predict", files=field).json()["width"] == 640


def test_each_model_answers_under_its_name(client, picodet, strict, photos):
    expected = strict.predict(photos[1])
    assert expected != picodet.predict(photos[1])
    assert scores(client.post("/v1/models/strict/predict", content=photos[1])) == expected.scores
    listed = client.get("/v1/models").json()["models"]
    assert [model["name"] for model in listed] == ["pico", "strict"]
    assert (listed[1]["conf_threshold"], listed[1]["labels"][0]) == (0.7, "person")
    assert client.post("/v1/models/other/predict", content=photos[1]).status_code == 404


@pytest.mark.parametrize(
    "params",
    [
        *("conf_threshold=2", "conf_threshold=nan", "nms_iou_threshold=x", "conf=0.5"),
        *("classes=persn", "classes=80", "agnostic_nms=2", "annotated=gif"),
    ],
)
def test_bad_parameter_is_a_422_that_names_it(client, photos, params):
    response = client.post(f"/predict?{params}", content=photos[0])
    assert response.status_code == 422
    assert response.json()["detail"][0]["loc"] == [params.partition("=")[0]]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 422),
        (b"\xff\xfe", 422),
        (b"[" * 100_000, 422),
        (b'{"data": {}, "extra": 1}', 422),
        (b'{"data": {"image": ""}, "parameters": {"conf_threshold": NaN}}', 422),
        (b'{"data": 3}', 400),
        (b'{"data": {"image": 3}}', 400),
        (b'{"data": {"image": "abcde"}}', 400),
        (b'{"data": {"image": "abcd"}}', 400),
        ('{"data": {"image": "图"}}'.encode(), 400),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_base64_payload(client, body, status):
    response = client.post("/fd/pico", content=body)
    assert response.status_code == status
    assert len(response.json()["detail"]) > 0
    assert len(response.content) < 1000


def test_bad_uploads_are_400(client, photos):
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    for request in (
        {"content": b""},
        {"content": b"text"},
        {"content": photos[0][:2000]},
        {"content": b"not a form", "headers": form},
        {"content": b"x", "headers": {"Content-Type": "multipart/form-data"}},
        {"files": [("image", photos[0]), ("image", photos[1])]},
        {"files": {"image": photos[0]}, "data": {"other": "data:;base64,abcd"}},
        {"content": b"data:image/svg+xml,<svg/>"},
        {"content": b"data:image/png;base64,"},
        {"content": b'{"image": 3}'},
        {"content": b'{"image": "\xff"}'},
        {"content": b'{"image":' + b"[" * 100_000},
    ):
        assert client.post("/predict", **request).status_code == 400, request
    assert client.post("/predict", content=photos[0]).status_code == 200


def test_opens_no_path_and_fetches_no_url(client, photos, tmp_path):
    path = tmp_path / "photo.jpg"
    path.write_bytes(photos[0])
    with socket.create_server(("127.0.0.1", 0)) as bait:
        for name in (str(path), path.as_uri(), f"http://127.0.0.1:{bait.getsockname()[1]}/a.jpg"):
            for response in (
                client.post("/predict", content=name),
                client.post("/predict", files={"image": (None, name)}),
                client.post("/predict", files={"image": (name, b"")}),
                client.post("/predict", json={"image": name}),
                client.post("/v2/models/pico/infer", json={"inputs": [TENSOR | {"data": [name]}]}),
                client.post("/fd/pico", json={"data": {"image": name}}),
                client.post("/fd/pico", json=payload(name.encode())),
            ):
                assert response.status_code == 400
        assert select.select([bait], [], [], 0)[0] == []


def test_openapi_describes_the_routes(client):
    paths = client.get("/openapi.json").json()["paths"]
    upload = paths["/v1/models/{name}/predict"]["post"]
    assert [one["name"] for one in upload["parameters"]][1:] == [
        "conf_threshold",
        "nms_iou_threshold",
        "agnostic_nms",
        "classes",
        "annotated",
    ]
    assert "multipart/form-data" in upload["requestBody"]["content"]
    assert {"200", "400", "413", "429"} <= set(upload["responses"])
    assert {"/fd/pico", "/fd/strict", "/health", "/metrics", "/predict"} <= set(paths)


def test_metrics_and_health_follow_the_model(picodet, photos):
    from prometheus_client.parser import text_string_to_metric_families

    model = picodet.clone()
    with serving(deployrt.serving.create_app({"m": model})) as client:
        assert client.get("/health").json() == {"status": "ok", "models": ["m"]}
        for body in (photos[0], photos[0], b"bad"):
            client.post("/predict", content=body)
        model.close()
        assert client.post("/predict", content=photos[0]).status_code == 503
        assert client.get("/health").status_code == client.head("/health").status_code == 503
        families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    values = {(sample.name, sample.labels.get("status")): sample.value for sample in samples}
    assert [values["deployrt_requests_total", code] for code in ("200", "400", "503")] == [2, 1, 1]
    assert values["deployrt_batch_size_sum", None] == 2
    assert values["deployrt_request_seconds_count", None] == 2
    assert values["deployrt_queue_length", None] == 0


def test_simple_server_keeps_each_registered_model(picodet, strict, photos):
    from deployrt.serving.handler import VisionModelHandler
    from deployrt.serving.server import SimpleServer

    class Counting(VisionModelHandler):
        @classmethod
        def process(cls, predictor, data, parameters):
            found = json.loads(super().process(predictor, data, parameters))
            return {"count": len(found["boxes"]) * parameters["times"]}

    app = SimpleServer(title="Mine")
    app.register("fd/first", VisionModelHandler, strict)
    app.register("fd/first", VisionModelHandler, picodet)
    app.register("fd/second", VisionModelHandler, strict)
    app.register(task_name="count", model_handler=Counting, predictor=picodet)
    with pytest.raises(deployrt.OptionError, match="BaseModelHandler"):
        app.register("other", print, picodet)
    with serving(app) as client:
        for path, model in (("/fd/first", picodet), ("/fd/second", strict)):
            answer = client.post(path, json=payload(photos[1])).json()
            assert answer == {"result": deployrt.vision.fd_result_to_json(model.predict(photos[1]))}
        answer = client.post("/count", json=payload(photos[1], times=2)).json()
        assert answer == {"result": {"count": 2 * len(picodet.predict(photos[1]))}}
        failure = client.post("/count", json=payload(photos[1]))
        assert (failure.status_code, "times" in failure.json()["detail"]) == (400, True)


def test_base64_helpers_keep_the_colours():
    image = np.full((16, 24, 3), (200, 100, 10), np.uint8)
    back = deployrt.serving.utils.base64_to_cv2(deployrt.serving.utils.cv2_to_base64(image))
    np.testing.assert_allclose(back.astype(int), image, atol=2)
