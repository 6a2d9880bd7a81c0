"""NMS in standard ONNX operators, for any batch size, with outputs of a fixed shape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from deployrt.export.nms_inputs import ruled_out, swap_axes
from deployrt.export.nms_plan import NmsPlan
from deployrt.graph.editing import Builder
from deployrt.ops.nms.settings import NmsSettings

FLOAT, INT32 = ir.DataType.FLOAT, ir.DataType.INT32


class _Rows(NamedTuple):
    boxes: ir.Value  # [N, K, 4]
    scores: ir.Value  # [N, K], falling
    labels: ir.Value  # [N, K]


def add_onnx_nms(
    build: Builder, boxes: ir.Value, scores: ir.Value, plan: NmsPlan
) -> Sequence[ir.Value]:
    """Counts, boxes, scores and classes. Rows past an image's count are zero."""
    settings, out = plan.settings, ruled_out(plan.settings)
    passes = build("Greater", scores, float(settings.score_threshold))
    scores = build("Where", passes, scores, out)
    if settings.method == "matrix":
        rows = _matrix_nms(build, _best_pairs(build, boxes, scores, plan.candidates), plan)
    else:
        if 0 < settings.nms_top_k < plan.anchors:
            best = build.node("TopK", scores, [settings.nms_top_k], outputs=2, axis=2).outputs[0]
            weakest = build.slice(best, 2, settings.nms_top_k - 1, settings.nms_top_k)
            scores = build("Where", build("Less", scores, weakest), out, scores)
        if settings.method == "hard":
            scores = _hard_nms(build, boxes, scores, settings)
        rows = _best_pairs(build, boxes, scores, settings.keep_top_k)

    real = build("Greater", rows.scores, out)
    return (
        build.cast(build.along("ReduceSum", build.cast(real, FLOAT), [1]), INT32),
        build("Where", _column(build, real), rows.boxes, 0.0),
        build("Where", real, rows.scores, 0.0),
        build("Where", real, build.cast(rows.labels, INT32), np.int32(0)),
    )


def _hard_nms(build: Builder, boxes: ir.Value, scores: ir.Value, settings: NmsSettings) -> ir.Value:
    """The scores, with the suppressed ones ruled out."""
    if not settings.normalized:
        boxes = build("Add", boxes, [0.0, 0.0, 1.0, 1.0])
    thresholds = [float(settings.iou_threshold)], [float(settings.score_threshold)]
    kept = build("NonMaxSuppression", boxes, scores, [settings.keep_top_k], *thresholds)
    # Scattering ends the data-dependent shape at once, and a repeated row does no harm.
    blank = build("Min", scores, ruled_out(settings))
    return build("ScatterND", blank, kept, build("GatherND", scores, kept))


def _matrix_nms(build: Builder, rows: _Rows, plan: NmsPlan) -> _Rows:
    """Each [N, K, K] tensor compares the row's box with the column's."""
    settings, count, out = plan.settings, plan.candidates, ruled_out(plan.settings)
    # Classes lie 2K apart, so a gap between 0 and K means a better box of the same class.
    place = build("Add", build("Mul", rows.labels, 2 * count), np.arange(count, dtype=np.int64))
    place = build.cast(place, INT32)
    gap = build("Sub", _column(build, place), _row(build, place))
    rival = build("And", build("Greater", gap, np.int32(0)), build("Less", gap, np.int32(count)))

    ious = build("Where", rival, _ious(build, rows.boxes, settings.normalized), 0.0)
    theirs = swap_axes(build, build.along("ReduceMax", ious, [2]))
    if settings.gaussian:
        exponents = build("Sub", build("Mul", theirs, theirs), build("Mul", ious, ious))
        exponents = build("Mul", exponents, float(settings.gaussian_sigma))
        decay = build("Exp", build.along("ReduceMin", exponents, [2], keepdims=0))
    else:
        decays = _ratio(build, build("Sub", 1.0, ious), build("Sub", 1.0, theirs))
        decay = build.along("ReduceMin", decays, [2], keepdims=0)
    decayed = build("Mul", rows.scores, decay)

    is_strong = build("Greater", decayed, float(settings.post_threshold))
    alive = build("And", build("Greater", rows.scores, out), is_strong)
    if 0 < settings.nms_top_k < count:
        rank = build.along("ReduceSum", build.cast(rival, FLOAT), [2], keepdims=0)
        alive = build("And", alive, build("Less", rank, float(settings.nms_top_k)))
    scores, index = _top(build, build("Where", alive, decayed, out), settings.keep_top_k)
    labels = build("GatherElements", rows.labels, index, axis=1)
    return _Rows(_pick_boxes(build, rows.boxes, index), scores, labels)


def _ious(build: Builder, boxes: ir.Value, normalized: bool) -> ir.Value:
    extra = 0.0 if normalized else 1.0
    sides, overlaps = [], []
    for axis in (0, 1):
        low, high = build.slice(boxes, 2, axis, axis + 1), build.slice(boxes, 2, axis + 2, axis + 3)
        start = build("Max", low, swap_axes(build, low))
        length = build("Sub", build("Min", high, swap_axes(build, high)), start)
        overlaps.append(
            build("Where", build("Less", length, 0.0), 0.0, build("Add", length, extra))
        )
        sides.append(build("Add", build("Sub", high, low), extra))
    area, shared = build("Mul", *sides), build("Mul", *overlaps)
    return _ratio(build, shared, build("Sub", build("Add", area, swap_axes(build, area)), shared))


def _ratio(build: Builder, dividend: ir.Value, divisor: ir.Value) -> ir.Value:
    return build("Div", dividend, build("Max", divisor, 1e-20))


def _best_pairs(build: Builder, boxes: ir.Value, scores: ir.Value, count: int) -> _Rows:
    best, index = _top(build, build.reshape(scores, 0, -1), count)
    anchors = build.dims(scores, 2)
    labels = build("Div", index, anchors)
    anchor = build("Sub", index, build("Mul", labels, anchors))
    return _Rows(_pick_boxes(build, boxes, anchor), best, labels)


def _top(build: Builder, scores: ir.Value, count: int) -> Sequence[ir.Value]:
    return build.node("TopK", scores, [count], outputs=2, axis=1).outputs


def _pick_boxes(build: Builder, boxes: ir.Value, index: ir.Value) -> ir.Value:
    return build("GatherElements", boxes, build("Expand", _column(build, index), [1, 1, 4]), axis=1)


def _column(build: Builder, value: ir.Value) -> ir.Value:
    return build.along("Unsqueeze", value, [2])


def _row(build: Builder, value: ir.Value) -> ir.Value:
    return build.along("Unsqueeze", value, [1])
