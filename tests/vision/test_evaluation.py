import copy
import json

import numpy as np
import pytest

import deployrt
from deployrt import DetectionResult, InputError
from deployrt.configs import annotations
from deployrt.configs.annotations import read_annotations
from deployrt.media.images import to_bgr
from deployrt.media.items import Item, failed_item
from deployrt.vision.evaluation import eval_detection, match_classes, score
from deployrt.vision.runner import Runner

DOCUMENT = {
    "images": [{"id": 1, "file_name": "sub/图.jpg"}, {"id": 2, "file_name": "b.jpg"}],
    "categories": [{"id": 9, "name": "couch"}, {"id": 3, "name": "potted plant"}],
    "annotations": [
        {"id": 0, "image_id": 1, "category_id": 9, "bbox": [0, 0, 100, 100]},
        {"id": 0, "image_id": 2, "category_id": 3, "bbox": [10, 10, 50, 50]},
    ],
}
LABELS = ("Potted_Plant", "dog", "sofa")


@pytest.fixture
def read(tmp_path):
    def write_and_read(document=DOCUMENT, encoding="utf-8"):
        text = document if isinstance(document, str) else json.dumps(document, ensure_ascii=False)
        (tmp_path / "truth.json").write_text(text, encoding)
        return read_annotations(tmp_path / "truth.json")

    return write_and_read


def changed(section, **fields):
    document = copy.deepcopy(DOCUMENT)
    document[section][0].update(fields)
    return document


def result(*rows):
    rows = np.array(rows, np.float32).reshape(-1, 6)
    return DetectionResult.from_arrays(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int32))


def test_scores_worked_out_by_hand(read, capsys):
    pytest.importorskip("pycocotools")
    truth = read()
    # The couch has an IoU of 0.72, which passes five of COCO's ten thresholds.
    couch, plant, dog = [0, 0, 100, 72, 0.9, 2], [10, 10, 60, 60, 0.8, 0], [0, 0, 9, 9, 0.99, 1]
    metrics, classes = score(
        truth, [result(couch, dog), result(plant)], match_classes(truth, LABELS)
    )
    assert {one.name: one.ap for one in classes} == pytest.approx({"couch": 0.5, "potted plant": 1})
    assert (metrics["map"], metrics["map50"]) == pytest.approx((0.75, 1))
    assert metrics["map_small"] is None
    assert score(truth, [result(), result()], match_classes(truth, LABELS))[0]["map"] == 0
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_encodings(read, encoding):
    assert read(encoding=encoding) == read()


@pytest.mark.parametrize(
    "document",
    [
        changed("annotations", image_id="1", category_id=9.0, iscrowd=False, area=None),
        changed("annotations", bbox=["0", "0.0", "100", "1e2"]),
        changed("images", file_name="sub\\图.jpg", height=None),
    ],
)
def test_as_other_tools_write_them(read, document):
    assert read(document) == read()


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ("", "not valid JSON"),
        ("[" * 200_000, "nests too deeply"),
        ([], 'no "images" list'),
        ({**DOCUMENT, "images": [{"id": 1}]}, r"images\[0\]: it has no 'file_name'"),
        ({**DOCUMENT, "annotations": [7]}, "not an object"),
        (changed("images", id=2), "two different images have the id 2"),
        (changed("annotations", image_id=5), "no image has the id 5"),
        (changed("annotations", category_id=0), "no category has the id 0"),
        (changed("annotations", bbox=[0, 0, -1, 1]), "bbox"),
        (changed("annotations", bbox=[0, 0, float("nan"), 1]), "bbox"),
        (changed("annotations", bbox="1234"), "bbox"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_annotations_name_the_file_and_the_cause(read, document, cause):
    with pytest.raises(InputError, match=rf"truth\.json.*{cause}"):
        read(document)


def test_size_limit(read, monkeypatch):
    monkeypatch.setattr(annotations, "MAX_ANNOTATION_BYTES", 100)
    with pytest.raises(InputError, match="limit of 100"):
        read()


def test_a_name_that_two_categories_share(read):
    unused_parent = {"id": 0, "name": "couch"}
    truth = read({**DOCUMENT, "categories": [unused_parent, *DOCUMENT["categories"]]})
    assert match_classes(truth, LABELS) == {0: 3, 2: 9}
    with pytest.raises(InputError, match=r"any of the categories \[9, 3\]"):
        match_classes(read(changed("categories", name="potted plant")), LABELS)


def test_names_that_differ_only_in_case_stay_apart(read):
    truth = read(changed("categories", name="Potted Plant"))
    assert match_classes(truth, ("potted plant", "Potted Plant")) == {0: 3, 1: 9}


@pytest.fixture(scope="module")
def model(shared):
    with deployrt.load(shared / "models" / "picodet_s_trained") as loaded:
        yield loaded


def test_eval_detection_with_a_last_batch_that_is_not_full(model, shared):
    pytest.importorskip("pycocotools")
    data = shared / "coco_val50"
    files = (data / "val2017", data / "annotations" / "instances_val2017.json")
    found = eval_detection(model, *files, batch_size=4)
    assert list(found) == ["bbox_mmap", "average_inference_time(s)"]
    assert found["bbox_mmap"] == pytest.approx(0.331, abs=0.003)


def test_a_frame_that_the_model_refuses_costs_only_itself(model, shared):
    good = to_bgr(shared / "images" / "bus.jpg")
    unread, empty = failed_item("", InputError("unread")), np.zeros((0, 0, 3), np.uint8)
    items = [unread, *(Item("", pixels.view) for pixels in (good, empty, good[::-1])), unread]
    records = Runner([model]).map(items, model.settings_for(conf_threshold=0.5))
    found = [record.error or record.result for record in records]
    assert [isinstance(one, InputError) for one in found] == [True, False, True, False, True]
    assert [found[1], found[3]] == [model.predict(image, 0.5) for image in (good, good[::-1])]
