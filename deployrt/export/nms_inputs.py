"""ONNX operators that turn any head's outputs into the boxes and scores that enter NMS."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import Builder, sizes
from deployrt.ops.nms.settings import NmsSettings

_END = 2**31 - 1


def count_candidates(layout: str, outputs: Sequence[ir.Value]) -> tuple[int, int]:
    """The numbers of classes and anchors. One that is not fixed is below 1."""
    _, rows, columns = sizes(outputs[-1]) or (-1, -1, -1)
    if layout == "boxes_scores":
        return rows, columns
    if layout == "yolov8":
        return rows - 4, columns
    return columns - (5 if layout == "yolov5" else 4), rows


def boxes_and_scores(
    build: Builder, layout: str, outputs: Sequence[ir.Value]
) -> tuple[ir.Value, ir.Value]:
    """Float32 corners [N, A, 4] and scores [N, C, A]."""
    first, *others = (build.cast(value, ir.DataType.FLOAT) for value in outputs)
    if layout == "boxes_scores":
        return first, others[0]
    if layout == "yolov8":
        boxes = swap_axes(build, build.slice(first, 1, 0, 4))
        return _corners(build, boxes), build.slice(first, 1, 4, _END)
    boxes = build.slice(first, 2, 0, 4)
    if layout == "boxes_then_scores":
        return boxes, swap_axes(build, build.slice(first, 2, 4, _END))
    scores = build("Mul", build.slice(first, 2, 5, _END), build.slice(first, 2, 4, 5))
    return _corners(build, boxes), swap_axes(build, scores)


def ruled_out(settings: NmsSettings) -> float:
    """The score that marks a pair as no candidate."""
    return min(settings.score_threshold, 0.0) - 1.0


def eligible(build: Builder, scores: ir.Value, settings: NmsSettings, classes: int) -> ir.Value:
    """Rule out the background, and all but an anchor's best class where the settings say so."""
    labels = np.arange(classes, dtype=np.int64).reshape(1, -1, 1)
    if 0 <= settings.background_label < classes:
        scores = build("Where", labels == settings.background_label, ruled_out(settings), scores)
    if not settings.multi_label and classes > 1:
        is_best = build("Equal", build("ArgMax", scores, axis=1), labels)
        scores = build("Where", is_best, scores, ruled_out(settings))
    return scores


def swap_axes(build: Builder, value: ir.Value) -> ir.Value:
    return build("Transpose", value, perm=[0, 2, 1])


def _corners(build: Builder, boxes: ir.Value) -> ir.Value:
    centre, half = build.slice(boxes, 2, 0, 2), build("Mul", build.slice(boxes, 2, 2, 4), 0.5)
    return build("Concat", build("Sub", centre, half), build("Add", centre, half), axis=2)
