"""Hard and matrix suppression, in float32, of rows that come by class and then by falling score.

Rows are taken a block at a time, whatever their classes, because on a small CPU the number of
NumPy calls costs more than their arithmetic.
"""

from typing import Dict

import numpy as np

from .settings import Nms

_BLOCK = 64


def survivors(boxes: np.ndarray, labels: np.ndarray, nms: Nms) -> np.ndarray:
    """Which rows overlap no kept row of their class by more than the limit."""
    overlaps = _Overlaps(boxes, labels, nms.normalized)
    kept = np.ones(len(boxes), bool)
    first_limit, eta = np.float32(nms.iou_threshold), np.float32(nms.eta)
    limits: Dict[int, np.float32] = {}
    for start in range(0, len(boxes), _BLOCK):
        rows = np.arange(start, min(start + _BLOCK, len(boxes)))
        first = np.searchsorted(labels, labels[start])
        columns = first + np.flatnonzero(kept[first : start + _BLOCK])
        # Paddle drops the second of two touching boxes that have no area.
        ious = overlaps.between(rows, columns, no_area=np.inf)
        rivals = overlaps.rivals(rows, columns)
        if eta < 1:  # The limit of a class shrinks with each box that it keeps.
            for index, row in enumerate(rows):
                limit = limits.get(labels[row], first_limit)
                kept[row] = not kept[columns[rivals[index] & (ious[index] > limit)]].any()
                if kept[row] and limit > 0.5:
                    limits[labels[row]] = limit * eta
            continue
        threats = rivals & (ious > first_limit)
        is_lost = threats[:, columns < start].any(axis=1)
        kept[rows[is_lost]] = False
        for doubtful in np.flatnonzero(threats.any(axis=1) & ~is_lost):
            kept[rows[doubtful]] = not kept[columns[threats[doubtful]]].any()
    return kept


def decays(boxes: np.ndarray, labels: np.ndarray, nms: Nms) -> np.ndarray:
    """The factor for each row's score."""
    overlaps = _Overlaps(boxes, labels, nms.normalized)
    zero, one, sigma = np.float32(0), np.float32(1), np.float32(nms.gaussian_sigma)
    largest, factors = np.zeros(len(boxes), np.float32), np.ones(len(boxes), np.float32)
    for start in range(0, len(boxes), _BLOCK):
        rows = np.arange(start, min(start + _BLOCK, len(boxes)))
        columns = np.arange(np.searchsorted(labels, labels[start]), rows[-1] + 1)
        ious = overlaps.between(rows, columns, no_area=np.nan)
        rivals = overlaps.rivals(rows, columns)
        # fmin and fmax skip NaN, which 0 / 0 gives for a box that has an exact copy.
        largest[rows] = np.fmax.reduce(np.where(rivals, ious, zero), axis=1)
        theirs = largest[columns]
        if nms.gaussian:
            exponents = np.where(rivals, (theirs * theirs - ious * ious) * sigma, zero)
            factors[rows] = np.exp(np.fmin.reduce(exponents, axis=1).astype(np.float64))
        else:
            ratios = np.where(rivals, (one - ious) / (one - theirs), one)
            factors[rows] = np.fmin.reduce(ratios, axis=1)
    return factors


class _Overlaps:
    def __init__(self, boxes: np.ndarray, labels: np.ndarray, normalized: bool) -> None:
        self._labels, self._extra = labels, np.float32(0 if normalized else 1)
        x1, y1, x2, y2 = boxes.T
        areas = (x2 - x1 + self._extra) * (y2 - y1 + self._extra)
        areas[(x2 < x1) | (y2 < y1)] = 0
        self._table = np.array([x1, y1, x2, y2, areas])

    def rivals(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Where the column is a better box of the row's class."""
        return (columns < rows[:, None]) & (self._labels[columns] == self._labels[rows, None])

    def between(self, rows: np.ndarray, columns: np.ndarray, no_area: float) -> np.ndarray:
        """IoUs. A box that holds NaN touches nothing."""
        left, top, right, bottom, area = self._table.take(rows, axis=1)[:, :, None]
        x1, y1, x2, y2, areas = self._table.take(columns, axis=1)
        shared = np.minimum(right, x2) - np.maximum(left, x1) + self._extra
        shared *= np.minimum(bottom, y2) - np.maximum(top, y1) + self._extra
        union = area + areas - shared
        ious = shared / union
        ious[(shared == 0) & (union == 0)] = no_area
        touching = (left <= x2) & (x1 <= right) & (top <= y2) & (y1 <= bottom)
        return np.where(touching, ious, np.float32(0))
