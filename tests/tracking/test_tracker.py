"""Ids, and counts at lines and in zones, from boxes whose true paths are known."""

import runpy

import numpy as np
import pytest

from deployrt import ClassifyResult, DetectionResult, InputError, OptionError, Tracker

NAMES = ("person", "car", "truck")
DOWN = (100, 0, 100, 200)


def found(*rows):
    """Each row is the centre of a box of 40 x 80, and perhaps a score and a class."""
    full = np.array([(*row, *(0.9, 0)[len(row) - 2 :]) for row in rows], np.float32).reshape(-1, 4)
    boxes = np.hstack([full[:, :2] - (20, 40), full[:, :2] + (20, 40)], dtype=np.float32)
    return DetectionResult.from_arrays(boxes, full[:, 2], full[:, 3].astype(np.int32), NAMES)


def ids(tracker, frames):
    return [tracker.update(found(*rows)).track_ids for rows in frames]


def walked(path, **keywords):
    tracker = Tracker(**keywords)
    ids(tracker, [[one if isinstance(one, tuple) else (one, 100)] for one in path])
    return tracker


@pytest.mark.parametrize(
    ("sequence", "peer_mota", "peer_idf1"),
    [("TUD-Campus", 57.9, 60.3), ("TUD-Stadtmitte", 70.6, 76.0)],
)
def test_real_people_are_followed_as_well_as_by_the_trackers_package(
    shared, sequence, peer_mota, peer_idf1
):
    pytest.importorskip("motmetrics")
    lines = np.loadtxt(shared / "tracking" / sequence / "det.txt", np.float32, delimiter=",")
    tracker, rows = Tracker(), []
    for frame in range(1, int(lines[:, 0].max()) + 1):
        own = lines[lines[:, 0] == frame]
        boxes, labels = np.hstack([own[:, 2:4], own[:, 2:4] + own[:, 4:6]]), np.zeros(len(own), "i")
        result = tracker.update(DetectionResult.from_arrays(boxes, own[:, 6], labels))
        for track, (x1, y1, x2, y2) in zip(result.track_ids, result.boxes, strict=True):
            rows.append((frame, track, x1, y1, x2 - x1, y2 - y1))
    score = runpy.run_path(str(shared / "tracking" / "score.py"))["score"](sequence, rows)
    assert score["MOTA"] >= peer_mota - 1 and score["IDF1"] >= peer_idf1 - 1, score


def test_two_who_pass_each_other_keep_their_ids_in_any_order_of_rows():
    frames = [[(4 * n, 100), (200 - 4 * n, 105)][:: (-1) ** n] for n in range(50)]
    assert ids(Tracker(), frames) == [[1, 2], [2, 1]] * 25


def test_weak_boxes_keep_a_track_and_its_counts_but_start_none():
    tracker = Tracker(lines=[DOWN])
    frames = [[(2 * n, 100, 0.2 if 5 <= n < 70 else 0.9), (400, 100, 0.4)] for n in range(75)]
    assert ids(tracker, frames) == [[1]] * 5 + [[]] * 65 + [[1]] * 5
    assert tracker.distinct == {"person": 1} and tracker.crossings == [{"in": 1, "out": 0}]


@pytest.mark.parametrize("score", [0.16, 0.3, 0.55])
def test_a_box_just_above_a_low_threshold_gets_an_id_within_six_frames(score):
    frames = [[]] + [[(3 * n, 100, score)] for n in range(8)]
    assert ids(Tracker(score - 0.01), frames)[6:] == [[1]] * 3


def test_a_flicker_gets_no_id():
    assert ids(Tracker(), [[], [(50, 50)], [], [(50, 50)], []]) == [[]] * 5


@pytest.mark.parametrize(("hidden", "patience", "after"), [(25, 1, 1), (35, 1, 2), (35, 2, 1)])
def test_a_hidden_track_waits_for_lost_seconds(hidden, patience, after):
    frames = [[] if 10 <= n < 10 + hidden else [(3 * n, 100)] for n in range(50)]
    assert ids(Tracker(lost_seconds=patience), frames)[-1] == [after]


def test_a_vehicle_found_as_car_and_truck_is_one_track_of_its_likelier_class():
    tracker = Tracker(0.4, lines=[DOWN])
    frames = [
        [(4 * n, 100, 0.5 if n % 4 == 0 else 0.8, 1), (4 * n + 1, 100, 0.6, 2)] for n in range(50)
    ]
    assert ids(tracker, frames) == [[1]] * 50
    assert tracker.distinct == {"car": 1}
    assert tracker.to_dict()["crossings_by_class"] == [{"car": {"in": 1, "out": 0}}]


def test_a_passer_by_does_not_take_a_hidden_cars_track():
    frames = [[(100, 100, 0.9, 1)]] * 5 + [[(115, 100)]] * 3
    assert ids(Tracker(), frames)[-1] == [2]


@pytest.mark.parametrize("rate", [30, 10, 5, 3])
def test_walkers_are_counted_at_few_frames_a_second(rate, caplog):
    """They go three of their widths in a second."""
    tracker, noise = Tracker(lines=[(300, 0, 300, 400)]), np.random.default_rng(0)
    for seconds in np.arange(0, 5, 1 / rate):
        way = 120 * seconds
        centres = np.array([(way, 100), (way - 150, 110), (600 - way, 220)])
        tracker.update(found(*centres + noise.normal(0, 1.5, (3, 2))), seconds)
    assert tracker.crossings == [{"in": 2, "out": 1}] and tracker.distinct == {"person": 3}
    assert not caplog.records


def test_too_few_frames_a_second_are_warned_of(caplog):
    tracker = Tracker()
    for seconds in (0, 9, 9.1, 10, 11):  # A camera's outage is no reason.
        tracker.update(found(), seconds)
    assert not caplog.records
    tracker.update(found(), 12)
    assert "Fewer than 3 frames a second" in caplog.text


RIGHT, LEFT = [*range(60, 140, 4)], [*range(140, 60, -4)]
JITTER = [98, 103, 97, 104, 99, 102] * 5


@pytest.mark.parametrize(
    ("path", "line", "expected"),
    [
        (RIGHT, DOWN, (1, 0)),
        (LEFT, DOWN, (0, 1)),
        (RIGHT, (100, 200, 100, 0), (0, 1)),
        ([(100, y) for y in LEFT], (0, 100, 200, 100), (1, 0)),
        (RIGHT + LEFT + RIGHT, DOWN, (2, 1)),
        (RIGHT[:10] + JITTER + RIGHT[11:], DOWN, (1, 0)),
        (RIGHT[:10] + JITTER, DOWN, (1, 0)),
        (RIGHT[:10] + JITTER + LEFT[11:], DOWN, (1, 1)),
        (JITTER, DOWN, (0, 0)),
        (RIGHT, (100, 0, 100, 90), (0, 0)),
        (
            [*RIGHT, *((140, y) for y in range(100, 50, -4)), *((x, 50) for x in LEFT)],
            (100, 0, 100, 90),
            (0, 1),
        ),
    ],
)
def test_crossings(path, line, expected):
    assert walked(path, lines=[line]).crossings == [{"in": expected[0], "out": expected[1]}]


def test_a_crossing_counts_though_it_came_before_the_id_or_while_hidden():
    early = Tracker(lines=[DOWN])
    assert ids(early, [[], *([(x, 100, 0.55)] for x in range(94, 130, 4))])[3] == []
    hidden = Tracker(lines=[DOWN])
    ids(hidden, [[] if 90 < x < 120 else [(x, 100)] for x in RIGHT])
    assert early.crossings == hidden.crossings == [{"in": 1, "out": 0}]


def test_the_anchor_is_what_crosses():
    floor = (100, 130, 100, 150)
    assert walked(RIGHT, lines=floor).crossings == [{"in": 0, "out": 0}]
    assert walked(RIGHT, lines=floor, anchor="bottom").crossings == [{"in": 1, "out": 0}]


def test_a_zone_counts_who_is_inside_and_each_visitor_once():
    zones = ["100,0,300,200", [(0, 0), (90, 0), (90, 200), (0, 200)], (0, 0, 50, 0, 0, 50)]
    tracker = walked(RIGHT[:10] + JITTER + RIGHT[11:] + LEFT + RIGHT, zones=zones)
    assert [tuple(one.values()) for one in tracker.zones] == [(1, 1), (0, 1), (0, 0)]
    tracker.update(found())
    assert tracker.zones[0] == {"inside": 0, "entered": 1}


def test_ended_tracks_are_forgotten():
    tracker = Tracker(lines=[DOWN], lost_seconds=0)
    ids(tracker, [[(100 * (n // 2), 100)] for n in range(512)])
    assert tracker.distinct == {"person": 256} and len(tracker._tally._followed) == 1


@pytest.mark.filterwarnings("error")
def test_boxes_with_no_area_or_no_numbers_get_no_track():
    result = found((0, 0), (0, 0), (0, 0), (50, 50))
    result.boxes[:3] = [5, 5, 5, 9], [0, 0, np.nan, 9], [0, 0, np.inf, 9]
    tracker = Tracker()
    assert [tracker.update(result).boxes for _ in range(3)] == [[[30, 10, 70, 90]]] * 3
    assert not result.track_ids


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"lines": ["1,2,3"]}, "A line is x1,y1,x2,y2"),
        ({"lines": ["1,2,1,2"]}, "two different points"),
        ({"lines": ["0,0,nan,5"]}, "in pixels"),
        ({"lines": "a,b,c,d"}, "not 'a,b,c,d'"),
        ({"zones": ["0,0,5,5,9,9"]}, "has no area"),
        ({"zones": ["0,0,9,0,0,9,9,9"]}, "corners in turn"),
        ({"anchor": "top"}, "'center' or 'bottom'"),
        ({"min_score": 50}, "from 0 to 1"),
        ({"lost_seconds": -1}, "0 or more"),
    ],
)
def test_bad_settings(keywords, message):
    with pytest.raises(OptionError, match=message):
        Tracker(**keywords)


def test_results_of_another_source_time_or_task_are_refused():
    tracker, first, second = Tracker(), found(), found()
    vars(first).update(source="a.mp4", frame=9, seconds=0.3)
    vars(second).update(source="b.mp4", frame=10, seconds=0.4)
    tracker.update(first)
    with pytest.raises(InputError, match=r"Make another for b\.mp4"):
        tracker.update(second)
    with pytest.raises(InputError, match="cannot follow"):
        tracker.update(first, 0.1)
    with pytest.raises(InputError, match="not a ClassifyResult"):
        tracker.update(ClassifyResult())
