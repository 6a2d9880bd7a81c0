"""Detections as the lines of a YOLO label file, in parts of the image's width and height."""

from __future__ import annotations

from functools import reduce

import numpy as np

from deployrt.results.detection import DetectionResult

_SEEN_FROM = 0.5  # A joint that scores less is not labelled.
_VISIBLE = 2
_MOST_TRIED = 256  # Points of an outline, when looking for the shortest bridge to another.


def yolo_lines(result: DetectionResult, size: tuple[int, int]) -> str:
    """The class, and then a box, an outline, a box with its joints, or four corners."""
    sides = np.array(size[::-1], np.float64)
    boxes = (result._bounds().reshape(-1, 2, 2) / sides).clip(0, 1)
    shapes: list[np.ndarray]
    if len(corners := result.rotated_boxes_array):
        shapes = list((corners.reshape(-1, 4, 2) / sides).clip(0, 1))
    elif masks := result.instance_masks:
        shapes = [
            (_as_one(pieces) + 0.5) / sides if pieces else box.ravel()[[0, 1, 2, 1, 2, 3, 0, 3]]
            for box, pieces in zip(boxes, _with_area(masks.polygons()), strict=True)
        ]
    else:
        columns = [boxes.mean(axis=1), boxes[:, 1] - boxes[:, 0]]
        if len(joints := result.keypoints_array):
            columns.append(_labelled(joints, sides).reshape(len(joints), -1))
        shapes = list(np.hstack(columns))
    has_area = (boxes[:, 1] > boxes[:, 0]).all(axis=1)
    rows = zip(result.label_ids_array.tolist(), shapes, has_area.tolist(), strict=True)
    return "".join(
        f"{label} {' '.join([f'{value:.6g}' for value in shape.round(6).ravel().tolist()])}\n"
        for label, shape, is_there in rows
        if is_there
    )


def _labelled(joints: np.ndarray, sides: np.ndarray) -> np.ndarray:
    points = joints[..., :2] / sides
    seen = (joints[..., 2] >= _SEEN_FROM) & ((points >= 0) & (points <= 1)).all(axis=2)
    return np.where(seen[..., None], np.dstack([points, np.full(seen.shape, _VISIBLE)]), 0)


def _with_area(polygons: list[list[np.ndarray]]) -> list[list[np.ndarray]]:
    return [[piece for piece in pieces if len(piece) > 2] for pieces in polygons]


def _as_one(pieces: list[np.ndarray]) -> np.ndarray:
    """The format has one outline for an object, so bridges of no width join its pieces."""

    def bridged(whole: np.ndarray, piece: np.ndarray) -> np.ndarray:
        steps = [len(one) // _MOST_TRIED + 1 for one in (whole, piece)]
        gaps = np.abs(whole[:: steps[0], None] - piece[:: steps[1]]).sum(axis=2)
        here, there = np.multiply(np.unravel_index(gaps.argmin(), gaps.shape), steps)
        return np.concatenate([whole[: here + 1], piece[there:], piece[: there + 1], whole[here:]])

    return reduce(bridged, pieces)
