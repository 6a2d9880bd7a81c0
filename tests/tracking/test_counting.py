"""``deployrt predict`` with tracking, on videos whose true counts are known."""

import csv
import io
import json
import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from support.squares import scene
from support.videos import play, record
from support.zoo import open_entry

import deployrt
from deployrt.cli import main
from deployrt.jobs import predict_all
from deployrt.results.drawing import class_colour

DOOR = ("--line", "64,0,64,128")


@pytest.fixture(autouse=True)
def door(here):
    """Red goes right, and is faint in the middle. Green goes left. Blue is always faint."""
    frames = [
        scene(
            red=(16 + 4 * n, 80, 0.35 if 9 < n < 15 else 0.9),
            green=(112 - 4 * n, 110),
            blue=(100, 20, 0.35),
        )
        for n in range(25)
    ]
    record("door.mp4", frames, crf="10", preset="ultrafast")


def lines_of(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def rows_of(name):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_summary_json_and_table_agree_with_the_scene(predict):
    gates = (*DOOR, "--line", "90,128,90,95", "--zone", "100,60,128,128")
    code, out, _ = predict("door.mp4", *gates, "--json", "d.jsonl", "--csv", "d.csv", "--no-save")
    assert code == 0 and out.splitlines() == [
        "door.mp4: 25 frames",
        "  green: 1 distinct, at most 1 in a frame, 1.00 on average",
        "  red: 1 distinct, at most 1 in a frame, 0.80 on average",
        "  line 1: 1 in, 1 out (red: 1 in, 0 out; green: 0 in, 1 out)",
        "  line 2: 1 in, 0 out (green: 1 in, 0 out)",
        "  zone 1: 1 inside, 2 entered (green: 0 inside, 1 entered; red: 1 inside, 1 entered)",
    ]
    lines = lines_of("d.jsonl")
    assert lines[0]["crossings"] == [{"in": 0, "out": 0}] * 2
    assert lines[11]["crossings"] == [{"in": 0, "out": 0}, {"in": 1, "out": 0}]
    assert lines[13]["crossings"] == [{"in": 1, "out": 1}, {"in": 1, "out": 0}]
    shown = [(one["class"], one["track_id"]) for line in lines for one in line["detections"]]
    assert len(shown) == 45 and len(set(shown)) == 2
    rows = rows_of("d.csv")
    assert [(row["class"], int(row["track_id"])) for row in rows if row["score"]] == shown
    at_the_door = {(row["class"], row["events"]) for row in rows if "line 1" in row["events"]}
    assert at_the_door == {("red", "line 1 in"), ("green", "line 1 out")}


def test_each_video_has_its_own_counts_and_a_resumed_job_the_same(predict):
    Path("again.mp4").write_bytes(Path("door.mp4").read_bytes())
    job = ("door.mp4", "again.mp4", *DOOR, "--classes", "red", "--stride", 2, "--no-save")
    job += ("--json", "d.jsonl", "--csv", "d.csv")
    whole = predict(*job)[:2]
    assert whole[1].count("line 1: 1 in, 0 out (red") == 2
    lines, table = Path("d.jsonl").read_text(), Path("d.csv").read_bytes()
    Path("d.jsonl").write_text("".join(lines.splitlines(keepends=True)[:20]))
    assert predict(*job, "--resume")[:2] == whole
    assert (Path("d.jsonl").read_text(), Path("d.csv").read_bytes()) == (lines, table)
    assert "cannot be resumed" in predict(*job, "--resume", "--anchor", "bottom")[2]


def test_the_copy_shows_the_way_in_and_trails(model):
    record("big.mp4", [cv2.resize(one, (512, 512)) for one in play("door.mp4")[1][::2]], crf="10")
    totals = predict_all(
        model, "big.mp4", lines=[(256, 0, 256, 512)], output="out", classes="green"
    )
    assert totals.counts["big.mp4"]["crossings"] == [{"in": 0, "out": 1}]
    last = play("out/big_annotated.mp4")[1][-1].astype(int)
    assert last[256, 275].sum() > 200 and last[256, 237].sum() < 30  # The arrow points right.
    assert np.abs(last[440, 350] - class_colour(1)).max() < 90 and last[440, 350].sum() > 100
    assert last[25:45, :120].mean() > 60  # The counts.


def test_a_spreadsheet_runs_nothing_in_the_table(finder):
    Path("door.mp4").rename("-1+1.mp4")
    Path("@gone.jpg").write_bytes(b"")
    table, labels = io.StringIO(), ['=HYPERLINK("x"),é', "a; +1\n=2", "blue"]
    with deployrt.load(finder, labels=labels) as model:
        predict_all(model, ["-1+1.mp4", "@gone.jpg"], csv=table, end=0.01)
    error, *rows = csv.DictReader(io.StringIO(table.getvalue()))
    assert error["source"] == "'@gone.jpg" and error["error"].startswith("'@gone.jpg is empty")
    assert {row["source"] for row in rows} == {"'-1+1.mp4"}
    assert {row["class"] for row in rows} == {'\'=HYPERLINK("x"),é', "a;' +1\\n=2"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["door.mp4", "--line", "1,2,3"], "A line is x1,y1,x2,y2"),
        (["door.mp4", "--track", "--lost-seconds=-1"], "0 or more"),
        (["--track"], "no source is a video or a camera"),
        (["door.mp4", "--csv", "door.mp4"], "take a file to write"),
        (["door.mp4", "--csv", "-", "--json", "-"], "same place"),
    ],
)
def test_bad_arguments(predict, words, message):
    code, _, err = predict(*words)
    assert code == 2 and message in err and not Path("predictions").exists()


def test_each_class_is_tracked_from_its_own_score(predict):
    """Red dips below its threshold and keeps its track, with no time to be lost in."""
    reds = [0.9, 0.9, 0.6, 0.6, 0.9]
    frames = [scene(red=(30, 30, red), green=(90, 30, 0.4), blue=(60, 90, 0.4)) for red in reds]
    record("dim.mp4", frames, preset="ultrafast")
    words = "--class-conf", "red=0.75,green=0.3", "--track", "--lost-seconds", "0", "--no-save"
    code, out, _ = predict("dim.mp4", *words, "--json", "-")
    lines = [json.loads(line) for line in out.splitlines()]
    shown = [{one["label_id"]: one["track_id"] for one in line["detections"]} for line in lines]
    assert code == 0 and shown == [{0: 1, 1: 2} if red > 0.75 else {1: 2} for red in reds]
    assert lines[-1]["distinct"] == {"red": 1, "green": 1}


def test_a_line_in_fractions_or_off_the_frame_is_warned_of(predict):
    err = predict("door.mp4", "--line", "0.5,0,0.5,1", "--zone", "200,0,300,90", "--no-save")[2]
    assert err.count("which are 128 x 128") == 2


def test_a_real_vehicle_that_is_car_and_truck_counts_once(shared):
    photo, tracker = shared / "coco_val50" / "val2017" / "000000174482.jpg", deployrt.Tracker(0.4)
    with deployrt.load(shared / "models" / "yolov8n_trained" / "model.onnx") as model:
        found = model.predict(photo, 0.1).filter(classes=["car", "truck"])
        across = model.predict(photo, 0.4, agnostic_nms=True).filter(classes=["car", "truck"])
    assert len(across) < len(found.filter(0.4))
    for _ in range(10):
        assert tracker.update(found).boxes == across.boxes
    assert sum(tracker.distinct.values()) == len(across)


@pytest.mark.parametrize(("name", "key"), [("yolov8n_seg", "mask"), ("yolov8n_pose", "keypoints")])
def test_masks_and_keypoints_follow_their_tracks(shared, name, key):
    photo = cv2.resize(cv2.imread(str(shared / "images" / "zidane.jpg")), (320, 180))
    record("pan.mp4", [np.roll(photo, -6 * n, 1) for n in range(2)], crf="10")
    with open_entry(name, shared).load() as model:
        predict_all(
            model, "pan.mp4", classes="person", track=True, json_lines="a.jsonl", output="."
        )
        predict_all(model, "pan.mp4", classes="person", json_lines="plain.jsonl")
    left_to_right = set()
    for line, plain in zip(lines_of("a.jsonl"), lines_of("plain.jsonl"), strict=True):
        rows = sorted(line["detections"], key=lambda row: row["box"])
        left_to_right.add(tuple(row.pop("track_id") for row in rows))
        assert line["detections"] == plain["detections"] and all(row[key] for row in rows)
    assert left_to_right in ({(1, 2)}, {(2, 1)})


def test_only_detectors_track(shared):
    model = open_entry("yolov8n_cls", shared).load()
    with model, pytest.raises(deployrt.OptionError, match="task is classify"):
        predict_all(model, "door.mp4", track=True)


def test_a_label_maps_classes_are_present_rather_than_counted(shared, capfd):
    for name in ("a.png", "b.png"):
        cv2.imwrite(name, scene())
    model = ["--model", str(open_entry("pp_liteseg_small", shared).path), "--csv", "t.csv"]
    assert main(["predict", "a.png", "b.png", "door.mp4", "--end", ".05", "--no-save", *model]) == 0
    first, _, total, _, of_video, *_ = capfd.readouterr().out.splitlines()
    assert re.fullmatch(r"a.png: class \d+(, class \d+)*", first)
    assert total.endswith(" in 2") and of_video.endswith(": in 2 of them")
    assert sum(int(row["pixels"]) for row in rows_of("t.csv")) == 4 * 128 * 128
