import json
import os
import shutil
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest
from support.file_server import tree

import deployrt
from deployrt.media.files import file_ids, find_sources, name_copies


@pytest.fixture(scope="module")
def model(picodet):
    with deployrt.load(picodet) as loaded:
        yield loaded


@pytest.fixture
def photos(shared, here):
    (here / "photos" / "街 道").mkdir(parents=True)
    shutil.copy(shared / "images" / "bus.jpg", here / "photos")
    shutil.copy(shared / "images" / "zidane.jpg", here / "photos" / "街 道" / "TWO.JPG")
    (here / "photos" / "notes.txt").write_text("not a photo")
    return here / "photos"


def write_video(path, frames, codec="mp4v"):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 5, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(frame)
    writer.release()


def read_video(path):
    capture = cv2.VideoCapture(str(path))
    frames = []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame)
    return frames, capture.get(cv2.CAP_PROP_FPS)


@pytest.fixture
def scene(shared):
    return cv2.resize(cv2.imread(str(shared / "images" / "zidane.jpg")), (640, 360))


def test_counts_people_and_cars_in_a_folder_and_a_video(shell, picodet, photos, scene, here):
    write_video("clip.mp4", [scene, np.zeros_like(scene), scene, scene])
    before = tree(here)
    ran = shell("predict", "photos", "--model", picodet, "clip.mp4", "--classes", "person,car")
    assert ran.code == 0, ran.err
    assert ran.out.splitlines() == [
        "photos/bus.jpg: 3 person",
        "photos/街 道/TWO.JPG: 2 person",
        "Total in 2 images: 5 person, 0 car",
        "clip.mp4: 4 frames",
        "  person: at most 2 in a frame, 1.50 on average",
        "  car: at most 0 in a frame, 0.00 on average",
    ]
    assert tree(here).items() >= before.items()
    assert set(tree(here / "predictions")) == {
        "bus_annotated.jpg",
        "街 道/TWO_annotated.jpg",
        "clip_annotated.mp4",
    }
    frames, rate = read_video("predictions/clip_annotated.mp4")
    assert (len(frames), rate) == (4, 5)
    drawn_on = [
        (cv2.absdiff(frame, source) > 80).sum() > 1000
        for frame, source in zip(frames, read_video("clip.mp4")[0], strict=True)
    ]
    assert drawn_on == [True, False, True, True]


def test_json_lines_hold_what_the_model_finds(cli, picodet, model, photos, here):
    thresholds = ("--conf", 0.2, "--iou", 0.3)
    ran = cli("predict", "photos/*.jpg", "-m", picodet, *thresholds, "--json", "-", "--no-save")
    (line,) = ran.lines
    expected = model.predict(photos / "bus.jpg", 0.2, 0.3)
    assert expected != model.predict(photos / "bus.jpg", 0.2)
    expected = expected[np.argsort(-expected.scores_array)]
    assert (line["version"], line["source"]) == (1, "photos/bus.jpg")
    assert (line["height"], line["width"]) == (1080, 810)
    assert line["counts"] == Counter(expected.class_names)
    for key, column in (("box", "boxes"), ("score", "scores"), ("label_id", "label_ids")):
        found = [detection[key] for detection in line["detections"]]
        np.testing.assert_allclose(found, getattr(expected, column), atol=1e-3)
    assert not (here / "predictions").exists()


def test_coco_results_are_scored_by_pycocotools(cli, picodet, shared):
    coco = pytest.importorskip("pycocotools.coco")
    from pycocotools.cocoeval import COCOeval

    data = shared / "coco_val50"
    words = ("-m", picodet, "--conf", 0.025, "--coco", "out/found.json", "--no-save")
    assert cli("predict", data / "val2017", *words).code == 0
    truth = coco.COCO(data / "annotations" / "instances_val2017.json")
    scorer = COCOeval(truth, truth.loadRes("out/found.json"), "bbox")
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    assert scorer.stats[0] == pytest.approx(0.331, abs=0.003)


def test_coco_ids_come_from_the_annotations(cli, picodet, photos, here):
    images = [{"id": 7, "file_name": "bus.jpg"}, {"id": 9, "file_name": "街 道/TWO.JPG"}]
    document = {"images": images, "annotations": [], "categories": [{"id": 4, "name": "Person"}]}
    (here / "truth.json").write_text(json.dumps(document))
    words = ("-m", picodet, "--coco", "-", "--annotations", "truth.json", "--no-save")
    ran = cli("predict", "photos", *words)
    found = Counter((row["image_id"], row["category_id"]) for row in ran.json)
    assert found == {(7, 4): 3, (9, 4): 2}
    assert "leave out 'bus'" in ran.err
    shutil.copy(photos / "bus.jpg", "unlisted.jpg")
    assert "not among the images" in cli("predict", "unlisted.jpg", *words).err


def test_unreadable_files_are_reported_and_the_rest_go_on(cli, picodet, photos, scene):
    (photos / "a_empty.jpg").touch()
    (photos / "c_text.png").write_text("text")
    (photos / "text.mp4").write_text("text")
    write_video(photos / "cut.avi", [scene] * 10, "MJPG")
    os.truncate(photos / "cut.avi", (photos / "cut.avi").stat().st_size // 3)
    ran = cli("predict", "photos", "absent.jpg", "-m", picodet, "--json", "-")
    assert ran.code == 3
    bad = ["absent.jpg", "a_empty.jpg", "c_text.png", "cut.avi", "text.mp4"]
    errors = [line["error"] for line in ran.lines if "error" in line]
    assert all(name in error and name in ran.err for name, error in zip(bad, errors, strict=True))
    good = [
        (Path(line["source"]).name, line.get("frame")) for line in ran.lines if "counts" in line
    ]
    assert good[:4] == [("bus.jpg", None), ("TWO.JPG", None), ("cut.avi", 0), ("cut.avi", 1)]


def test_inputs_are_never_overwritten(cli, picodet, photos):
    shutil.copy(photos / "bus.jpg", photos / "bus_annotated.jpg")
    os.link(photos / "bus.jpg", photos / "bus_annotated_2.jpg")
    os.symlink(photos / "bus.jpg", "link.json")
    before = tree(photos)
    words = ("predict", "photos/bus.jpg", "photos/bus_annotated.jpg", "-m", picodet)
    assert cli(*words, "-o", "photos").code == 0
    for report in ("link.json", "photos/bus.jpg"):
        assert cli(*words, "--json", report).code == cli(*words, "--coco", report).code == 2
    assert tree(photos).items() >= before.items()
    assert set(tree(photos)) - set(before) == {"bus_annotated_3.jpg", "bus_annotated_annotated.jpg"}


def test_a_report_cannot_replace_a_file_of_the_model(cli, photos, here):
    (here / "export").mkdir()
    (here / "export" / "model.json").write_text("a Paddle 3 program")
    ran = cli("predict", "photos", "-m", "export", "--json", "export/model.json")
    assert ran.code == 2 and "overwrite an input" in ran.err


def test_a_second_run_does_not_count_its_own_copies(cli, picodet, photos):
    first, second = (cli("predict", ".", "-m", picodet).out for _ in range(2))
    assert first == second and "Total in 2 images" in second


def test_every_source_gets_a_copy_of_its_own(here):
    for name in (
        "a/x.jpg",
        "a/x.webp",
        "a/.hidden.jpg",
        "b/X.jpg",
        "b/[1].png",
        f"b/{'n' * 250}.jpg",
    ):
        (here / name).parent.mkdir(exist_ok=True)
        (here / name).touch()
    (here / "a" / "loop").symlink_to(here / "a")
    sources, problems = find_sources(["a", "b/[1].png", "b/**", "./a/x.jpg", "c/*.jpg"])
    assert [str(problem) for problem in problems] == ["No image or video was found in c/*.jpg"]
    copies = name_copies(sources, Path("out"), file_ids(source.path for source in sources))
    assert [copy.name for copy in copies.values()] == [
        "x_annotated.jpg",
        "x_annotated_2.jpg",
        "[1]_annotated.png",
        "X_annotated_3.jpg",
        f"{'n' * 200}_annotated.jpg",
    ]


def test_awkward_names_and_labels_stay_text(cli, picodet, scene, here):
    stem = os.fsdecode(b"a:\xff\x1b[31m\nfake")
    cv2.imwrite("plain.png", scene)
    write_video("plain.mp4", [scene] * 2)
    os.rename("plain.png", f"{stem}.png")
    os.rename("plain.mp4", f"{stem}.mp4")
    (here / f"{stem}.jpg").touch()
    (here / "names.json").write_text(json.dumps(['人\x1b]0;"x', *(f"c{n}" for n in range(79))]))
    ran = cli("predict", ".", "-m", picodet, "--labels", "names.json", "--json", "found.jsonl")
    assert ran.out.splitlines()[:2] == [
        r'a:\xff\x1b[31m\nfake.png: 2 人\x1b]0;"x',
        r"a:\xff\x1b[31m\nfake.mp4: 2 frames",
    ]
    assert r"a:\xff\x1b[31m\nfake.jpg is empty" in ran.err and "\x1b" not in ran.out + ran.err
    line = json.loads((here / "found.jsonl").read_text().splitlines()[1])
    assert (line["source"], line["counts"]) == ("a:\\xff\x1b[31m\nfake.png", {'人\x1b]0;"x': 2})
    assert set(tree(here / "predictions")) == {f"{stem}_annotated.png", f"{stem}_annotated.mp4"}


def test_classes_by_name_or_id(cli, picodet, photos, here):
    def run(*words):
        return cli("predict", "photos/bus.jpg", "-m", picodet, "--no-save", *words)

    assert run("--classes", "Traffic_Light", "5").out.startswith("photos/bus.jpg: 1 bus\n")
    mistyped = run("--classes", "persons")
    assert mistyped.code == 2 and "Did you mean 'person'" in mistyped.err
    assert run("--classes", "80").code == 2
    (here / "short.txt").write_text("one\ntwo\n")
    assert "2 names, but the model has 80" in run("--labels", "short.txt").err


def test_an_unwritable_output_stops_it_before_the_work(cli, picodet, photos):
    ran = cli("predict", "photos", "-m", picodet, "-o", "photos/notes.txt/below")
    assert (ran.code, ran.out) == (1, "") and "--no-save" in ran.err
