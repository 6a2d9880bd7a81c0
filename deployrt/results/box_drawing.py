"""Drawing a detector's result: masks, then outlines and skeletons, and tags on top."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from deployrt.ops.paint.cpu import paint
from deployrt.ops.paint.marks import Colour, Mark
from deployrt.results.box_rows import best_first
from deployrt.results.columns import Columns
from deployrt.results.drawing import Pen, class_colour, inker, legible_name, whole_points
from deployrt.results.masks import InstanceMasks
from deployrt.results.skeletons import draw_skeletons


def draw_detections(canvas: np.ndarray, result: Columns, names: Sequence[str], pen: Pen) -> None:
    """The best lie on top. A tracked object has its track's colour, and any other its class's."""
    scores, labels = result.scores_array.tolist(), result.label_ids_array.tolist()
    colours = list(map(class_colour, labels))
    tags: list[tuple[Any, ...]] = [()] * len(scores)
    if pen.font_size:
        ink = inker(pen)
        words = {label: ink(legible_name(names, label)) for label in set(labels)}
        tags = [(words[n], ink(f"{score:.2f}")) for n, score in zip(labels, scores, strict=True)]
    for row, track in enumerate(result.track_ids_array.tolist()):
        if track >= 0:
            colours[row] = class_colour(track)
            tags[row] = tags[row] and (ink(f"#{track}"), *tags[row])
    boxes, line = result._bounds().tolist(), pen.line_size
    weakest_first = best_first(list(range(len(scores))), scores)[::-1]
    if result.contain_masks and (masks := result.instance_masks):
        for row in weakest_first:
            _tint(canvas, masks, row, colours[row])
    if len(corners := result.rotated_boxes_array.reshape(-1, 4, 2)):
        boxes, line = _outline(canvas, corners, weakest_first, colours, line), 0
    if len(keypoints := result.keypoints_array):
        draw_skeletons(canvas, keypoints, pen)
    marks: list[Mark] = [(boxes[row], colours[row], tags[row]) for row in reversed(weakest_first)]
    paint(canvas, marks, line, pen.text_colour)


def _outline(
    canvas: np.ndarray, corners: np.ndarray, order: list[int], colours: list[Colour], line: int
) -> list[list[float]]:
    """Draw rotated boxes. Returns each one's top corner, as a box, for its tag."""
    is_finite = np.isfinite(corners).all(axis=(1, 2))
    points = whole_points(np.nan_to_num(corners))
    for row in order:
        if is_finite[row]:
            cv2.polylines(canvas, [points[row]], True, colours[row], line, cv2.LINE_AA)
    inside = corners.clip(0, [canvas.shape[1] - 1, len(canvas) - 1])
    tops = inside[np.arange(len(corners)), corners[..., 1].argmin(axis=1)]
    return np.where(is_finite[:, None], np.tile(tops, 2), np.nan).tolist()


def _tint(canvas: np.ndarray, masks: InstanceMasks, row: int, colour: Colour) -> None:
    """Blend a mask in by half."""
    crop, x, y = masks.visible(row, (0, 0, canvas.shape[1], len(canvas)))
    if crop.size:
        area = canvas[y : y + crop.shape[0], x : x + crop.shape[1]]
        halves = np.column_stack([np.eye(3), colour]) / 2
        cv2.copyTo(cv2.transform(area, halves), np.ascontiguousarray(crop).view(np.uint8), area)
