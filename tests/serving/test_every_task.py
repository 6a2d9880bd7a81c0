"""Each task on each route, against its own ``predict``, and as OpenAPI and KServe describe it."""

import base64
from contextlib import ExitStack

import cv2
import numpy as np
import pytest
from support.classifiers import tiny_classifier
from support.ocr import tiny_page, tiny_pipeline
from support.pixel_models import spots, stripes, tiny_poser, tiny_segmenter
from support.serving import payload
from support.tiny_models import blotches
from support.yolo_tasks import write_task

import deployrt
from deployrt.vision.detection.decoder import BoxDecoder
from deployrt.vision.utils import fd_result_to_json

pytest.importorskip("fastapi")
IMAGES = {
    "boxes": blotches(),
    "masks": blotches(),
    "poses": blotches(),
    "rotated": blotches(),
    "joints": spots(64, 48, [(10, 10), (30, 20), (20, 50)]),
    "classes": blotches(),
    "map": stripes(40, 60)[0],
    "text": tiny_page(),
}
FILES = {name: cv2.imencode(".png", image)[1].tobytes() for name, image in IMAGES.items()}
every_task = pytest.mark.parametrize("name", IMAGES)


@pytest.fixture(scope="module")
def models(tiny, tmp_path_factory):
    new = tmp_path_factory.mktemp

    def yolo(task):
        metadata = {"task": task, "names": "{0: 'a', 1: 'b', 2: 'c'}", "kpt_shape": "[5, 3]"}
        return write_task(new(task) / "model.onnx", task, metadata=metadata)

    paths = {
        "masks": yolo("segment"),
        "poses": yolo("pose"),
        "rotated": yolo("obb"),
        "joints": tiny_poser(new("joints")),
        "classes": tiny_classifier(new("classes")),
        "map": tiny_segmenter(new("map")),
        "text": tiny_pipeline(new("text")),
    }
    with ExitStack() as loaded:
        others = {name: loaded.enter_context(deployrt.load(path)) for name, path in paths.items()}
        yield {"boxes": tiny, **others}


@pytest.fixture(scope="module")
def client(models, as_the_command):
    with as_the_command(deployrt.serving.create_app(models)) as client:
        yield client


@pytest.fixture(scope="module")
def triton(client, triton_for):
    with triton_for(client) as triton:
        yield triton


@every_task
def test_json_is_the_result_and_fits_the_models_own_schema(client, models, name):
    import jsonschema

    found, (height, width) = models[name].predict(FILES[name]), IMAGES[name].shape[:2]
    answer = client.post(f"/v1/models/{name}/predict", content=FILES[name]).json()
    assert len(found) > 0
    assert answer == {"model": name, "width": width, "height": height, **found.to_dict()}
    as_fastdeploy = client.post(f"/fd/{name}", json=payload(FILES[name])).json()
    assert as_fastdeploy == {"result": fd_result_to_json(found)}

    document = client.get("/openapi.json").json()
    for schema in document["components"]["schemas"].values():
        schema["additionalProperties"] = False  # So that a key that is not described fails.

    def fits(other):
        answers = document["paths"][f"/v1/models/{other}/predict"]["post"]["responses"]
        schema = {**document, **answers["200"]["content"]["application/json"]["schema"]}
        return jsonschema.Draft202012Validator(schema).is_valid(answer)

    alike = {"poses", "joints"} if name in ("poses", "joints") else {name}
    assert set(filter(fits, models)) == alike


@every_task
@pytest.mark.parametrize("binary", [True, False])
def test_kserve_gives_the_arrays_that_its_metadata_lists(triton, models, name, binary, image_input):
    from tritonclient.http import InferRequestedOutput

    expected = models[name].predict(FILES[name]).to_arrays()
    listed = triton.get_model_metadata(name)["outputs"]
    assert [one["name"] for one in listed] == list(expected)
    outputs = None if binary else [InferRequestedOutput(one, False) for one in expected]
    answer = triton.infer(name, [image_input(FILES[name])], outputs=outputs)
    for one, (key, array) in zip(listed, expected.items(), strict=True):
        got = answer.as_numpy(key)
        assert answer.get_output(key)["datatype"] == one["datatype"]
        assert all(side in (-1, real) for side, real in zip(one["shape"], got.shape, strict=True))
        if one["datatype"] == "BYTES":
            got, array = (texts.astype(bytes) for texts in (got, array))
        np.testing.assert_array_equal(got, array, strict=True)


@every_task
def test_class_filter_and_picture(client, models, name):
    found, path = models[name].predict(FILES[name]), f"/v1/models/{name}/predict"
    label = int(next(iter(found.to_arrays().get("label_ids", [0]))))
    kept = found.filter(classes=[label])
    assert 0 < len(kept) < len(found) or name in ("joints", "classes", "text")
    asked = {"classes": label, "annotated": "png"}
    picture = client.post(path, params=asked, content=FILES[name])
    assert picture.headers["Content-Type"] == "image/png"
    drawn = cv2.imdecode(np.frombuffer(picture.content, np.uint8), cv2.IMREAD_COLOR)
    np.testing.assert_array_equal(drawn, kept.plot(IMAGES[name]))

    jpeg = client.post(path, params=asked | {"annotated": "jpeg"}, content=FILES[name]).content
    answer = client.post(path, params=asked | {"annotated": "json"}, content=FILES[name]).json()
    assert jpeg == cv2.imencode(".jpg", drawn)[1].tobytes()
    assert answer["annotated"] == f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
    assert kept.to_dict().items() <= answer.items()


def test_each_model_takes_its_own_keywords(client, models, triton, image_input):
    two = models["classes"].predict(FILES["classes"], topk=2)
    answer = client.post("/v1/models/classes/predict?topk=2", content=FILES["classes"]).json()
    assert answer["classes"] == two.to_dict()["classes"] and len(two) == 2
    answer = client.post("/fd/classes", json=payload(FILES["classes"], topk=2)).json()
    assert answer == {"result": fd_result_to_json(two)}
    scored = triton.infer("map", [image_input(FILES["map"])], parameters={"store_score_map": True})
    assert scored.as_numpy("score_map").shape == (40, 60)

    for name, query in (
        ("classes", "nms_iou_threshold=0.5"),
        ("classes", "topk=0"),
        ("classes", "topk=1.5"),
        ("boxes", "topk=2"),
        ("map", "conf_threshold=0.5"),
        ("map", "store_score_map=maybe"),
        ("text", "agnostic_nms=true"),
    ):
        refused = client.post(f"/v1/models/{name}/predict?{query}", content=FILES[name])
        assert refused.json()["detail"][0]["loc"] == [query.partition("=")[0]]
    refused = client.post("/fd/classes", json=payload(FILES["classes"], nms_iou_threshold=1))
    assert refused.status_code == 422

    listed = {one["name"]: one for one in client.get("/v1/models").json()["models"]}
    assert (listed["classes"]["task"], listed["classes"]["topk"]) == ("classify", 1)
    route = client.get("/openapi.json").json()["paths"]["/v1/models/classes/predict"]["post"]
    parameters = {one["name"]: one["schema"] for one in route["parameters"]}
    assert list(parameters) == ["topk", "conf_threshold", "classes", "annotated"]
    assert parameters["topk"] == {"type": "integer"}


def test_a_default_goes_to_the_models_that_take_it(models, caplog):
    from fastapi.testclient import TestClient

    some = {name: models[name] for name in ("masks", "map")}
    defaults = {"conf_threshold": 0.75, "store_score_map": True, "classes": "b"}
    client = TestClient(deployrt.serving.create_app(some, defaults=defaults))
    assert [one["defaults"] for one in client.get("/v1/models").json()["models"]] == [
        {"conf_threshold": 0.75, "classes": ["b"]},
        {"store_score_map": True},
    ]
    assert "The model map runs without the default classes" in caplog.text
    assert client.get("/v2/models/map").json()["outputs"][1]["name"] == "score_map"
    with pytest.raises(deployrt.OptionError, match="default topk"):
        deployrt.serving.create_app(some, defaults={"topk": 2})


def test_every_decoder_that_adds_to_boxes_has_its_task():
    from deployrt.serving.tasks import _BY_DECODER

    def below(kind):
        return [one for child in kind.__subclasses__() for one in (child, *below(child))]

    ours = [kind for kind in below(BoxDecoder) if kind.__module__.startswith("deployrt.")]
    assert {kind for kind in ours if "decode" in vars(kind)} == set(_BY_DECODER)
