"""NMS in plain NumPy: the definition that the C++ and CUDA kernels are tested against."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from deployrt.ops.nms.candidates import Candidates, Kept
from deployrt.ops.nms.rotated import gaussian_survivors, polygon_survivors
from deployrt.ops.nms.settings import NmsSettings

_ROWS_AT_ONCE = 64  # Of the IoU matrix, which is never held whole.


def nms(candidates: Candidates, settings: NmsSettings, turns: np.ndarray | None = None) -> Kept:
    """Threshold, suppress and rank one image's candidates.

    ``turns`` makes hard NMS one of rotated boxes: Ultralytics' if it holds each anchor's angle
    ``[A, 1]``, and Paddle's if it holds four corners ``[A, 8]``.
    """
    return suppress(above_threshold(candidates, settings), settings, turns)


def above_threshold(candidates: Candidates, settings: NmsSettings) -> Kept:
    """Every (class, anchor) pair that enters NMS, by class and then anchor. NaN never does."""
    with np.errstate(all="ignore"):
        threshold = np.float32(settings.score_threshold)
        scores = np.asarray(candidates.scores, np.float32)
        anchors = np.arange(scores.shape[1], dtype=np.int32)
        if candidates.objectness is not None:
            # As in YOLOv5, objectness must pass too. That changes nothing for scores up to 1.
            objectness = np.asarray(candidates.objectness, np.float32)
            anchors = anchors[objectness > threshold]
            scores = scores[:, anchors] * objectness[anchors]
        passes = scores > threshold
        if 0 <= settings.background_label < len(scores):
            passes[settings.background_label] = False
        if not settings.multi_label and passes.size:
            used = np.flatnonzero(passes.any(axis=0))
            best = np.where(passes[:, used], scores[:, used], -np.inf).argmax(axis=0)
            passes[:] = False
            passes[best, used] = True
        labels, columns = np.divmod(np.flatnonzero(passes), max(len(anchors), 1))
        boxes = np.asarray(candidates.boxes, np.float32)[anchors]
        if candidates.centred:
            centre, half = boxes[:, :2], boxes[:, 2:] * np.float32(0.5)
            boxes = np.hstack([centre - half, centre + half])
    boxes = boxes.take(columns, axis=0)
    return Kept(boxes, scores[labels, columns], labels.astype(np.int32), anchors[columns])


def suppress(entrants: Kept, settings: NmsSettings, turns: np.ndarray | None = None) -> Kept:
    """Run NMS on rows that passed the threshold."""
    entrants = take(entrants, _ranking(entrants))
    scores = entrants.scores.copy()
    alive = np.zeros(len(scores), bool)
    groups = np.zeros_like(entrants.labels) if settings.agnostic else entrants.labels
    for group in np.unique(groups):
        rows = _first(np.flatnonzero(groups == group), settings.nms_top_k)
        with np.errstate(all="ignore"):
            if settings.method == "hard":
                their_turns = None if turns is None else turns[entrants.anchors[rows]]
                alive[rows] = _survivors(entrants.boxes[rows], their_turns, settings)
            elif settings.method == "matrix":
                scores[rows] *= _decays(entrants.boxes[rows], settings)
                alive[rows] = scores[rows] > np.float32(settings.post_threshold)
            else:
                alive[rows] = True
    kept = take(entrants._replace(scores=scores), alive)
    kept = take(kept, _first(_ranking(kept), settings.keep_top_k))
    return take(kept, np.argsort(kept.labels, kind="stable")) if settings.group_by_class else kept


def take(rows: Kept, index: np.ndarray) -> Kept:
    """The rows that an index or a mask picks."""
    return Kept(*(column[index] for column in rows))


def _ranking(rows: Kept) -> np.ndarray:
    return np.lexsort((rows.anchors, rows.labels, -rows.scores))


def _first(index: np.ndarray, count: int) -> np.ndarray:
    return index if count < 0 else index[:count]


def _survivors(boxes: np.ndarray, turns: np.ndarray | None, settings: NmsSettings) -> np.ndarray:
    if turns is not None and turns.shape[1] == 1:
        return gaussian_survivors(boxes, turns[:, 0], settings)
    if turns is not None:
        return polygon_survivors(turns, settings)
    limit, eta = np.float32(settings.iou_threshold), np.float32(settings.eta)
    kept = np.zeros(len(boxes), bool)
    count = 0
    # Paddle drops the second of two touching boxes that have no area: their IoU is 0 / 0.
    for row, ious in enumerate(_ious_with_earlier(boxes, settings.normalized, no_area=np.inf)):
        if count == settings.keep_top_k:
            break
        if not (kept[:row] & (ious > limit)).any():
            kept[row] = True
            count += 1
            if eta < 1 and limit > 0.5:
                limit *= eta
    return kept


def _decays(boxes: np.ndarray, settings: NmsSettings) -> np.ndarray:
    # fmin and fmax skip NaN, which 0 / 0 gives for a box that has an exact copy.
    one, sigma = np.float32(1), np.float32(settings.gaussian_sigma)
    largest_ious = np.zeros(len(boxes), np.float32)
    decays = np.ones(len(boxes), np.float32)
    for row, ious in enumerate(_ious_with_earlier(boxes, settings.normalized, no_area=np.nan)):
        theirs = largest_ious[:row]
        if settings.gaussian:
            exponent = np.fmin.reduce((theirs * theirs - ious * ious) * sigma, initial=0)
            decays[row] = np.exp(np.float64(exponent))  # float32 exp differs between libraries.
        else:
            decays[row] = np.fmin.reduce((one - ious) / (one - theirs), initial=1)
        largest_ious[row] = np.fmax.reduce(ious, initial=0)
    return decays


def _ious_with_earlier(boxes: np.ndarray, normalized: bool, no_area: float) -> Iterator[np.ndarray]:
    """For each box, its IoU with every box before it. A box that holds NaN touches nothing."""
    extra = np.float32(0 if normalized else 1)
    x1, y1, x2, y2 = np.ascontiguousarray(boxes.T)
    areas = np.where((x2 < x1) | (y2 < y1), np.float32(0), (x2 - x1 + extra) * (y2 - y1 + extra))
    for start in range(0, len(boxes), _ROWS_AT_ONCE):
        stop = start + _ROWS_AT_ONCE
        a, b = np.s_[start:stop, None], np.s_[None, :stop]
        touching = (x1[a] <= x2[b]) & (x1[b] <= x2[a]) & (y1[a] <= y2[b]) & (y1[b] <= y2[a])
        width = np.minimum(x2[a], x2[b]) - np.maximum(x1[a], x1[b]) + extra
        height = np.minimum(y2[a], y2[b]) - np.maximum(y1[a], y1[b]) + extra
        shared = width * height
        union = areas[a] + areas[b] - shared
        ious = shared / union
        ious[(shared == 0) & (union == 0)] = no_area
        ious[~touching] = 0
        for row, values in enumerate(ious, start):
            yield values[:row]
