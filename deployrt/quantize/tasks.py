"""What the guard knows of each task: how two models' results differ when there is no truth."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from deployrt.configs.annotations import AnnotatedImage, Annotations, TrueBox
from deployrt.errors import InputError
from deployrt.results.classification import ClassifyResult
from deployrt.results.detection import DetectionResult
from deployrt.vision.detection.scoring import CocoScorer

_TRUE_SCORE = 0.25  # FP32's boxes from this score stand for the truth.


class Task(NamedTuple):
    metric: str  # With annotations.
    stand_in: str  # Without.
    # The usual limit of the stand-in's loss. FP32 scores 1 by it, and every change counts as a
    # fault, even one for the better. So it is larger than a loss of true accuracy.
    max_disagreement: float
    agreement: Callable[[Sequence[Any], Sequence[Any]], float]  # FP32's results, and others.
    distance: Callable[[Any, Any], float]  # For one image, and smooth enough to rank layers by.
    risk: Callable[[Any], Any]  # How much of FP32's result for an image could go wrong.
    right_or_wrong: bool = False  # An image scores 1 or 0, and nothing between.


def _map_against(expected: Sequence[DetectionResult], found: Sequence[DetectionResult]) -> float:
    expected, found = (list(map(_with_area, side)) for side in (expected, found))
    boxes = [
        TrueBox(place, label, [left, top, right - left, bottom - top], 1.0, 0)
        for place, result in enumerate(one.filter(_TRUE_SCORE) for one in expected)
        for (left, top, right, bottom), label in zip(result.boxes, result.label_ids, strict=True)
    ]
    if not boxes:
        raise InputError(
            f"The model finds nothing that scores {_TRUE_SCORE} in the images that are kept out of "
            "calibration, so they prove nothing. Give images like those that it will run on."
        )
    names = [str(label) for label in range(max(int(box.category_id) for box in boxes) + 1)]
    images: dict[Any, AnnotatedImage] = dict.fromkeys(
        range(len(expected)), AnnotatedImage("", None)
    )
    scorer = CocoScorer(Annotations(Path(), images, dict(enumerate(names)), boxes), names)
    for result in found:
        scorer.add(result, (0, 0))
    return scorer.finish().metrics["map"] or 0.0


def _with_area(result: DetectionResult) -> DetectionResult:
    """A box that clipping has flattened overlaps nothing, not even itself."""
    boxes = result.boxes_array
    return result[np.flatnonzero((boxes[:, 2:] > boxes[:, :2]).all(1))]


def _box_distance(expected: DetectionResult, found: DetectionResult) -> float:
    """For each box by its score: how far the nearest of its class is, in overlap and in score."""
    expected = _with_area(expected)
    ours, theirs = expected.boxes_array[:, None], found.boxes_array[None]
    sides = np.minimum(ours[..., 2:], theirs[..., 2:]) - np.maximum(ours[..., :2], theirs[..., :2])
    shared = sides.clip(min=0).prod(-1)
    areas = sum((one[..., 2:] - one[..., :2]).prod(-1) for one in (ours, theirs))
    gaps = (1 - shared / np.maximum(areas - shared, 1e-9)) ** 2
    gaps += (expected.scores_array[:, None] - found.scores_array) ** 2
    gaps[expected.label_ids_array[:, None] != found.label_ids_array] = np.inf
    # At worst a box is lost, which is its score falling to 0.
    nearest = np.minimum(gaps.min(1, initial=np.inf), expected.scores_array**2)
    return float(nearest @ expected.scores_array)


def _same_class(expected: Sequence[ClassifyResult], found: Sequence[ClassifyResult]) -> float:
    pairs = zip(expected, found, strict=True)
    return float(np.mean([one.label_ids[:1] == other.label_ids[:1] for one, other in pairs]))


def _class_distance(expected: ClassifyResult, found: ClassifyResult) -> float:
    scores = dict(zip(found.label_ids, found.scores, strict=True))
    rows = zip(expected.label_ids, expected.scores, strict=True)
    return sum((value - scores.get(label, 0)) ** 2 for label, value in rows)


def _same_pixels(expected: Sequence[Any], found: Sequence[Any]) -> float:
    return 1 - float(np.mean(list(map(_pixel_distance, expected, found))))


def _pixel_distance(expected: Any, found: Any) -> float:
    return float(np.mean(expected.label_map_array != found.label_map_array))


# By the name that the sidecar gives a decoder. Masks and keypoints would go unchecked.
TASKS = {
    "boxes": Task(
        "mAP",
        "mAP against FP32's boxes",
        0.1,
        _map_against,
        _box_distance,
        lambda result: len(result.filter(_TRUE_SCORE)),
    ),
    "classes": Task(
        "top-1",
        "top-1 against FP32's class",
        0.05,
        _same_class,
        _class_distance,
        lambda result: -max(result.scores, default=0),
        right_or_wrong=True,
    ),
    "label_map": Task(
        "mIoU",
        "pixel agreement with FP32",
        0.02,
        _same_pixels,
        _pixel_distance,
        lambda result: np.mean(np.diff(result.label_map_array) != 0),  # Its borders.
    ),
}
