import json

import pytest

pytest.importorskip("pycocotools")


@pytest.fixture
def truth(shared):
    return shared / "coco_val50" / "annotations" / "instances_val2017.json"


@pytest.fixture
def images(shared):
    return shared / "coco_val50" / "val2017"


@pytest.fixture
def few(truth, here):
    """Six images, with the categories renumbered and only two of them kept."""
    document = json.loads(truth.read_text())
    del document["images"][6:]
    kept = {image["id"] for image in document["images"]}
    numbers = {1: 5, 62: 0}
    document["categories"] = [{"id": 0, "name": "Chair"}, {"id": 5, "name": "person"}]
    document["annotations"] = [
        {**box, "category_id": numbers[box["category_id"]]}
        for box in document["annotations"]
        if box["image_id"] in kept and box["category_id"] in numbers
    ]
    (here / "few.json").write_text(json.dumps(document))
    return document


def test_picodet_as_a_user_runs_it(shell, picodet, images, truth):
    ran = shell("eval", "--model", picodet, "--images", images, "--annotations", truth)
    assert ran.code == 0, ran.err
    rows = [line.split() for line in ran.out.splitlines()]
    assert rows[0] == ["class", "boxes", "AP", "AP50"] and rows[1][0] == "person"
    assert float(next(row[1] for row in rows if row[:1] == ["mAP"])) == pytest.approx(
        0.331, abs=0.003
    )


@pytest.mark.parametrize(("name", "known"), [("yolov5n", 0.371), ("yolov8n", 0.422)])
def test_yolo(cli, shared, images, truth, name, known):
    model = shared / "models" / f"{name}_trained" / "model.onnx"
    report = cli("eval", "-m", model, "--images", images, "--annotations", truth, "--json").json
    assert report["metrics"]["map"] == pytest.approx(known, abs=0.003)
    per_class = [entry["ap"] for entry in report["classes"]]
    assert sum(per_class) / len(per_class) == pytest.approx(report["metrics"]["map"])
    assert (report["version"], report["conf"], report["iou"]) == (1, 0.01, 0.65)


def test_a_subset_of_classes_scores_as_it_does_among_all(cli, picodet, images, truth, few, here):
    document = json.loads(truth.read_text())
    kept = {image["id"] for image in few["images"]}
    boxes = [box for box in document["annotations"] if box["image_id"] in kept]
    document |= {"images": few["images"], "annotations": boxes}
    (here / "all.json").write_text(json.dumps(document))

    def scores(file, *words):
        ran = cli(
            "eval", "-m", picodet, "--images", images, "--annotations", file, "--json", *words
        )
        return {entry["name"].lower(): entry["ap"] for entry in ran.json["classes"]}

    subset = scores("few.json")
    assert set(subset) == {"person", "chair"} and subset["person"] > 0.2
    assert subset.items() <= scores("all.json").items()
    assert scores("few.json", "--conf", 0.7)["person"] < subset["person"]


def test_unnamed_classes_are_never_matched_by_number(cli, shared, images, few, here):
    weights = shared / "models" / "yolov5n_person_trained" / "model.wts"
    words = ("eval", "-m", weights, "--images", images, "--annotations", "few.json", "--json")
    refused = cli(*words)
    assert refused.code == 3 and "--labels" in refused.err
    (here / "names.txt").write_text("person\n")
    ran = cli(*words, "--labels", "names.txt")
    assert [entry["name"] for entry in ran.json["classes"]] == ["person"]
    assert ran.json["metrics"]["map"] > 0.2
    assert ran.json["unscored"] == ["Chair"] and "Chair" in ran.err


def test_missing_images_give_no_score(cli, picodet, few):
    ran = cli("eval", "-m", picodet, "--images", ".", "--annotations", "few.json")
    assert (ran.code, ran.out) == (3, "") and "6 of the 6 images" in ran.err
