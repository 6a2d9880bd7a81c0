"""Cutting out the people that a detector found, and putting their joints back."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from deployrt.results.detection import DetectionResult
from deployrt.results.keypoints import KeyPointDetectionResult

_GROWTH = 1.3
_PERSON_NAMES = ("person", "pedestrian")

Estimate = Callable[[list[np.ndarray]], Sequence[KeyPointDetectionResult]]


def people_among(detections: DetectionResult) -> np.ndarray:
    """Rows of box and score, for the class that is named as people are, or else class 0."""
    names = [str(name).lower() for name in detections.names]
    label = next((names.index(name) for name in _PERSON_NAMES if name in names), 0)
    found = detections.filter(classes=label)
    rows = np.column_stack([found.boxes_array, found.scores_array])
    return rows[np.isfinite(rows).all(axis=1)]


def poses_of(
    pixels: np.ndarray, people: np.ndarray, estimate: Estimate, joints: int
) -> KeyPointDetectionResult:
    """A box with nothing of the image in it is left out. ``joints`` shapes an empty result."""
    boxes = np.trunc(people[:, :4].astype(float))
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) * _GROWTH / 2
    halves[:, 0] = np.maximum(halves[:, 0], halves[:, 1] * 0.75)
    last = pixels.shape[1] - 1, pixels.shape[0] - 1
    starts, ends = np.clip([centres - halves, centres + halves], 0, last).astype(int)
    kept = (starts < ends).all(axis=1)
    if not kept.any():
        return KeyPointDetectionResult.from_arrays(np.empty((0, joints, 3), np.float32), people[:0])
    windows = np.hstack([starts, ends])[kept].tolist()
    results = estimate([pixels[top:bottom, left:right] for left, top, right, bottom in windows])
    found = np.concatenate([result.keypoints_array for result in results])
    found[..., :2] += starts[kept, None]
    return KeyPointDetectionResult.from_arrays(found, people[kept])
