"""What ``predict`` leaves in its output folder: copies, YOLO labels and crops."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from support.classifiers import tiny_classifier
from support.tiny_models import blotches, tiny_detector
from support.videos import moving, play, record


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_detector(tmp_path_factory.mktemp("saved") / "tiny.onnx")


@pytest.fixture
def predict(cli, tiny):
    def run(*words):
        ran = cli("predict", *words, "--model", tiny, "--backend", "onnxruntime")
        assert ran.code == 0, ran.err
        return ran

    for seed, day in enumerate(["day1", "day2"]):
        Path(day).mkdir()
        cv2.imwrite(f"{day}/a.png", blotches(seed=seed))
    return run


def contents(folder="predictions"):
    return {one.name: one.read_bytes() for one in Path(folder).glob("[!.]*.*")}


def test_another_folders_files_of_the_same_names_get_copies_of_their_own(predict):
    for day in ("day1", "day2"):
        cv2.imwrite(f"{day}/b.jpg", blotches())
        record(Path(day, "c.mp4"), moving(2, blotches()), preset="ultrafast")
    predict("day1")
    first = contents()
    assert "3 copies get a number" in predict("day2").err
    both = contents()
    assert first.items() < both.items()
    assert both.keys() - first.keys() == {
        f"{n}_annotated_2.{s}" for n, s in zip("abc", ["png", "jpg", "mp4"], strict=True)
    }
    assert "number" not in predict("day2", Path("day1").absolute()).err
    assert contents() == both
    predict("day2/a.png", "--conf", "0.9")
    assert [name for name, now in contents().items() if now != both[name]] == ["a_annotated_2.png"]


def test_a_copy_that_names_no_source_is_replaced_with_a_warning(predict):
    Path("predictions").mkdir()
    cv2.imwrite("predictions/a_annotated.png", blotches())
    assert "Replacing 1 file(s)" in predict("day1").err
    assert "Replacing" not in predict("day1").err


def test_copies_and_crops_are_the_same_together_as_apart(predict):
    def crops(folder):
        return [one.read_bytes() for one in sorted(Path(folder).glob("crops/*/*"))]

    predict("day1", "-o", "copies")
    predict("day1", "-o", "crops", "--save-crops", "--no-save")
    predict("day1", "-o", "both", "--save-crops")
    assert contents("both") == contents("copies") and crops("both") == crops("crops") != []


def test_labels_and_crops_hold_what_was_found(predict):
    ran = predict("day1", "--save-txt", "--save-crops", "--no-save", "-o", "out", "--json", "-")
    # Boxes on the letterbox's border are clipped to no height, and get neither.
    found = [one for one in ran.json["detections"] if one["box"][3] > one["box"][1]]
    assert found and not contents("out")
    rows = np.loadtxt("out/labels/a.txt", ndmin=2)
    boxes = np.hstack([rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 1:3] + rows[:, 3:] / 2])
    assert rows[:, 0].tolist() == [one["label_id"] for one in found]
    np.testing.assert_allclose(boxes * [80, 48, 80, 48], [one["box"] for one in found], atol=0.01)
    for one in found:
        number = ran.json["detections"].index(one) + 1
        x1, y1, x2, y2 = np.rint(one["box"])
        crop = cv2.imread(f"out/crops/{one['class']}/a_{number}.jpg")
        assert crop.shape[:2] == (y2 - y1, x2 - x1)


def test_labels_and_crops_replace_only_those_of_the_same_photo(predict):
    predict("day1", "--save-txt", "--save-crops")
    first = contents("predictions/labels")
    assert "labels_2" in predict("day2", "--save-txt", "--save-crops").err
    assert contents("predictions/labels") == first != contents("predictions/labels_2")
    predict("day1", "--save-txt", "--save-crops", "--conf", "1", "--classes", "0")
    assert len(contents("predictions/labels")["a.txt"]) < len(first["a.txt"])
    crops = list(Path("predictions/crops").rglob("*.jpg"))
    assert len(crops) == contents("predictions/labels")["a.txt"].count(b"\n")


def test_labels_with_other_class_names_get_another_folder(predict):
    Path("day2/a.png").rename("day2/b.png")
    for day, names in (("day1", "a\nb\nc\n"), ("day2", "x\ny\nz\n")):
        Path("names.txt").write_text(names)
        predict(day, "--save-txt", "--labels", "names.txt")
    assert contents("predictions/labels")["classes.txt"] == b"a\nb\nc\n"
    assert contents("predictions/labels_2").keys() == {"classes.txt", "b.txt"}


def test_saved_crops_are_no_inputs_unless_they_are_named(predict):
    Path("day1/notes.pdf").touch()
    predict("day1", "--save-txt", "--save-crops")
    for source in (".", "**/*.*"):
        ran = predict(source, "--json", "-", "--no-save")
        assert [line["source"] for line in ran.lines] == ["day1/a.png", "day2/a.png"]
        assert "Passed over 1 file(s)" in ran.err
    named = predict("predictions/crops", "--json", "-", "--no-save")
    assert len(named.lines) == len(list(Path("predictions/crops").rglob("*.jpg"))) > 0


def test_frames_get_a_folder_and_tags_can_be_hidden(predict):
    record(Path("day1/c.mp4"), moving(2, blotches()), preset="ultrafast")
    predict("day1", "--save-txt", "--save-crops")
    assert sorted(contents("predictions/labels/c")) == ["000000.txt", "000001.txt"]
    assert list(Path("predictions/crops").glob("*/c/000001_1.jpg"))
    predict("day1", "--hide-tags", "-o", "bare")
    assert len(play(Path("bare/c_annotated.mp4"))) > 0
    assert all(content != contents()[name] for name, content in contents("bare").items())


def test_flags_that_could_write_nothing_are_refused(cli, predict, tiny):
    Path("model").mkdir()
    tiny_classifier(Path("model"))
    ran = cli("predict", "day1", "--model", "model", "--save-crops")
    assert ran.code == 2 and "--save-crops is for detectors" in ran.err
    assert cli("predict", "day1", "--model", tiny, "--no-save", "-o", "out").code == 2
    assert not Path("predictions").exists()
