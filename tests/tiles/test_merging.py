"""Merging, behind a perfect detector: it reports exactly what each view shows of each object."""

import cv2
import numpy as np
import pytest

from deployrt.errors import InputError, OptionError
from deployrt.results.detection import DetectionResult
from deployrt.results.masks import InstanceMasks
from deployrt.vision.tiles.grid import Grid
from deployrt.vision.tiles.merging import merged

SIZE = (500, 700)
WINDOWS = Grid.of(200).windows(SIZE)
PAIR = Grid.of(200).windows((200, 360))  # Two tiles, which share x from 160 to 200.


def rows(*boxes, scores=0.9, labels=0):
    boxes = np.float32(boxes).reshape(-1, 4)
    columns = np.full(len(boxes), scores, np.float32), np.full(len(boxes), labels, np.int32)
    return DetectionResult.from_arrays(boxes, *columns)


def views_of(truth, windows, largest_missed=0):
    """The whole picture misses objects of up to ``largest_missed`` pixels."""
    rng, views = np.random.default_rng(0), []
    for window in windows:
        boxes = truth.clip(np.tile(window[:2], 2), np.tile(window[2:], 2)) - np.tile(window[:2], 2)
        least = largest_missed if (window == windows[-1]).all() else 3
        boxes = boxes[(boxes[:, 2:] - boxes[:, :2]).min(axis=1) > least]
        views.append(rows(*boxes, scores=rng.uniform(0.5, 0.9, len(boxes))))
    return views


def assert_once_each(result, truth, pixels=1.5):
    assert len(result) == len(truth)
    assert np.abs(result.boxes_array[:, None] - truth).max(axis=2).min(axis=0).max() <= pixels


@pytest.mark.parametrize("largest_missed", [50, 1000])
@pytest.mark.parametrize("side", [12, 30, 70, 150, 330])
def test_a_crowd_of_one_class_is_found_once_each(side, largest_missed):
    """Neighbours almost touch. They are smaller than the overlap, or larger than a tile."""
    across, down = (np.arange(7, length - side, side + 3) for length in SIZE[::-1])
    truth = np.array([[x, y, x + side, y + side] for x in across for y in down])
    result = merged(views_of(truth, WINDOWS, largest_missed), WINDOWS, 0.25, False)
    assert_once_each(result, truth)
    assert result.scores == sorted(result.scores, reverse=True)


def test_an_object_inside_another_of_its_class_stays():
    truth = np.array([[100, 20, 300, 180], [150, 60, 215, 120], [170, 130, 190, 150]])
    assert_once_each(merged(views_of(truth, PAIR, 1000), PAIR, 0.25, False), truth)


def test_a_piece_below_the_threshold_completes_one_above_it():
    def boxes(weaker):
        views = [rows([100, 50, 200, 90]), rows([0, 50, 100, 90], scores=weaker), rows()]
        return merged(views, PAIR, 0.5, False).boxes

    assert boxes(0.4) == [[100, 50, 260, 90]]
    assert boxes(0.05) == [[100, 50, 200, 90]]


def test_a_sliver_that_the_next_tile_sees_better_is_dropped():
    views = [rows([185, 50, 200, 90], labels=7), rows([25, 50, 120, 90]), rows()]
    assert merged(views, PAIR, 0.25, False) == rows([185, 50, 280, 90])


def test_classes_merge_only_with_agnostic_nms():
    views = [rows([165, 50, 195, 90]), rows([5, 50, 35, 90], scores=0.6, labels=1), rows()]
    assert merged(views, PAIR, 0.25, False).label_ids == [0, 1]
    assert merged(views, PAIR, 0.25, True).label_ids == [0]


def test_masks_and_keypoints_are_put_together():
    disc = cv2.circle(np.zeros(SIZE, np.uint8), (330, 250), 150, 1, -1).astype(bool)
    truth, joints = np.array([[180, 100, 481, 401]]), np.float32([[200, 250], [470, 260]])
    views = views_of(truth, WINDOWS, 1000)
    for view, (left, top, right, bottom) in zip(views, WINDOWS, strict=True):
        part, count = disc[top:bottom, left:right], len(view)
        shown = joints.clip([left, top], [right, bottom])
        points = np.c_[shown - [left, top], (shown == joints).all(axis=1)].astype(np.float32)
        masks = InstanceMasks.from_full([part] * count, part.shape)
        view.attach(masks=masks, keypoints=np.tile(points, (count, 1, 1)))
    result = merged(views, WINDOWS, 0.25, False)
    assert result.boxes == truth.tolist()
    np.testing.assert_array_equal(result.instance_masks.full(), [disc])
    assert result.keypoints_array.tolist() == [[[200, 250, 1], [470, 260, 1]]]

    nothing = merged(views, WINDOWS, 0.95, False)
    assert nothing.instance_masks.full().shape == (0, *SIZE)
    assert nothing.keypoints_array.shape == (0, 2, 3)


def test_slanting_neighbours_stay_apart():
    """Like ships at a quay: their upright boxes overlap by far more than half."""
    ships = [cv2.boxPoints(((170 + 17 * n, 100), (170, 10), 40)) for n in range(3)]
    views = []
    for window in PAIR[:2]:
        frame = np.float32(window[[[0, 1], [2, 1], [2, 3], [0, 3]]])
        parts = [cv2.minAreaRect(cv2.intersectConvexConvex(one, frame)[1]) for one in ships]
        corners = np.float32([cv2.boxPoints(one) - window[:2] for one in parts])
        scores = np.float32([0.9, 0.8, 0.7] if window[0] else [0.5, 0.6, 0.65])
        views.append(DetectionResult.from_rotated(corners, scores, np.zeros(3, np.int32)))
    result = merged([*views, views[0][:0]], PAIR, 0.25, False)
    for found, ship in zip(result.rotated_boxes_array.reshape(-1, 4, 2), ships, strict=True):
        assert np.abs(found[:, None] - ship).max(axis=2).min(axis=0).max() < 0.5


def test_the_grid():
    windows = Grid.of((400, 640)).windows((300, 1500)).tolist()
    assert windows == [
        [0, 0, 640, 300],
        [512, 0, 1152, 300],
        [860, 0, 1500, 300],
        [0, 0, 1500, 300],
    ]
    assert Grid.of(640).windows((640, 10)).tolist() == [[0, 0, 10, 640]]
    with pytest.raises(InputError, match=r"makes [\d,]+ tiles, and the limit is 20,000"):
        Grid.of(32).windows((4000, 6000))


@pytest.mark.parametrize(
    ("tile", "overlap", "words"),
    [
        (4, None, "in pixels, at least 32"),
        (True, None, "tile"),
        ("640", None, "tile"),
        (640, 20, "a share of a tile's side"),
        (640, 0, "from 0.05"),
        (640, float("nan"), "a share"),
        (None, 0.3, "no effect alone"),
    ],
)
def test_bad_settings(tile, overlap, words):
    with pytest.raises(OptionError, match=words):
        Grid.of(tile, overlap)
