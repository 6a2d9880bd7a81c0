"""The commands and the server know no task, and so take a classifier as they are."""

import json

import cv2
import numpy as np
import pytest
from support.backends import options_or_skip

from deployrt.bench.backend import measure
from deployrt.cli import main
from deployrt.errors import InputError
from deployrt.jobs import evaluate_model
from deployrt.option import RuntimeOption
from deployrt.vision.evaluation import eval_classify


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch, red):
    """Of the three, one is rightly named, one has its name among the best five, one has not."""
    monkeypatch.chdir(tmp_path)
    for name in ("red/a b.png", "no/1.png", "blue/2.png"):
        (tmp_path / "val" / name).parent.mkdir(parents=True)
        cv2.imwrite(f"val/{name}", red)
    return tmp_path / "val"


@pytest.fixture
def cli(capfd, folder):
    def run(command, *words, code=0):
        model = [folder] if command in ("inspect", "verify") else ["--model", folder]
        exit_code = main(list(map(str, [command, *model, *words])))
        out, err = capfd.readouterr()
        assert exit_code == code, err
        return err if code else out

    return run


def test_predict(cli, photos, red):
    assert "Total in 3 images: 3 red" in cli("predict", "val")
    drawn = cv2.imread(str(next(photos.with_name("predictions").rglob("1_*"))))
    assert drawn.shape == red.shape and not np.array_equal(drawn, red)
    line = json.loads(cli("predict", "val/no/1.png", "--no-save", "--json", "-"))
    assert line["counts"] == {"red": 1} and line["classes"][0]["class"] == "red"
    assert "nms_iou_threshold does not apply" in cli("predict", "val", "--iou", "0.5", code=2)
    assert len(cli("predict", "val/no/1.png", "--no-save", "--set", "topk=3").splitlines()) == 4
    assert "COCO" in cli("predict", "val", "--coco", "boxes.json", code=2)


def test_eval_from_a_list_and_from_folders(cli, photos):
    (photos.parent / "val.txt").write_bytes(b"red/a b.png 0\r\nno\\1.png\t3\r\n\r\nblue/2.png 2")
    for annotations in ("val.txt", "val"):
        scores = json.loads(cli("eval", "--images", "val", "--annotations", annotations, "--json"))
        assert scores["metrics"] == pytest.approx({"top1": 1 / 3, "top5": 2 / 3})
        assert scores["classes"][2] == {"name": "no", "images": 1, "top1": 0, "top5": 1}
    (photos / "blue").rename(photos / "teal")
    table = " ".join(cli("eval", "--images", "val", "--annotations", "val").split())
    assert "top-1 0.500 top-5 1.000" in table and "not scored teal" in table


def test_fastdeploys_evaluation(model, photos):
    (photos / "list.txt").write_text("red/a b.png 0\nno/1.png 3\nblue/2.png 2\n")
    for topk, share in ((1, 1 / 3), (5, 2 / 3)):
        scores = eval_classify(model, photos, photos / "list.txt", topk=topk)
        assert list(scores) == [f"topk{topk}", f"topk{topk}_average_inference_time(s)"]
        assert scores[f"topk{topk}"] == pytest.approx(share)


def test_top_five_is_not_taken_from_shorter_lists(model):
    assert evaluate_model(model, "val", "val").metrics["top5"] == pytest.approx(2 / 3)
    assert evaluate_model(model, "val", "val", topk=2).metrics == {"top1": 1 / 3, "top5": None}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("no/1.png 3\nred/a b.png\n", "line 2"),
        ("no/1.png 7", "the class 7, but the model's run from 0 to 6"),
        ("no/1.png 3\nno/9.png 3", r"9\.png is missing \(1 of the 2"),
        ("", "is empty"),
    ],
)
def test_a_fault_in_the_list_is_named(model, photos, text, words):
    (photos / "list").write_text(text)
    with pytest.raises(InputError, match=words):
        model.scorer(model.spec, photos / "list").images(photos)


def test_verify(cli):
    options_or_skip("onnxruntime")
    (check,) = json.loads(cli("verify", "val", "--backend", "openvino", "--json"))["checks"]
    assert check["verdict"] == "agrees" and check["agreement"]["detections"] == 15


def test_inspect(cli):
    facts = json.loads(cli("inspect", "--no-backends", "--json"))
    assert facts["family"] == "PaddleClasModel" and facts["decode"]["topk"] == 1
    assert "best classes(topk=1" in cli("inspect", "--no-backends")


def test_bench(folder, red):
    figures = measure(str(folder), RuntimeOption(), red, 0.01)
    assert list(figures["stages_ms"]) == ["preprocess", "network", "decode"]


def test_the_server(model, red):
    pytest.importorskip("fastapi")
    from support.serving import serving

    from deployrt.serving import create_app

    with model.clone() as served, serving(create_app({"colours": served})) as client:
        body, route = cv2.imencode(".png", red)[1].tobytes(), "/v1/models/colours/predict"
        answer = client.post(route, content=body, params={"topk": 2}).json()
        assert answer["classes"] == model.predict(red, 2).to_dict()["classes"]
        assert client.post(route, content=body, params={"topk": 0}).status_code == 422
