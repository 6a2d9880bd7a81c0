"""Which boxes of a picture's tiles show one object.

A view is a tile, or the whole picture. A sighting is one box of one view.
"""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from deployrt.results.detection import DetectionResult

_MARGIN = 1 / 160  # Of a view's side. A box that ends this near a border is cut by it.
_SAME = 0.5  # The IoU of two sightings of one object, within what both views show.
_INSIDE = 0.7  # Or the share of a cut one that lies in the other: an arm fills little of a person.
_INWARDS = np.array([1, 1, -1, -1])


class Sightings:
    """Parallel arrays, view after view, in the picture's pixels."""

    def __init__(self, results: Sequence[DetectionResult], windows: np.ndarray) -> None:
        """``windows`` are as ``Grid`` gives them."""
        self.windows = windows
        self.views = np.repeat(np.arange(len(results)), [len(one) for one in results])
        self._starts = np.searchsorted(self.views, np.arange(len(results) + 1))
        origins = windows[self.views, :2]
        self.boxes = np.concatenate([one.boxes_array for one in results]) + np.tile(origins, 2)
        self.scores = np.concatenate([one.scores_array for one in results])
        self.labels = np.concatenate([one.label_ids_array for one in results])
        corners = np.concatenate([one.rotated_boxes_array for one in results]).reshape(-1, 4, 2)
        self.corners = corners + origins[:, None] if len(corners) else None
        margins = np.tile(windows[:, 2:] - windows[:, :2], 2) * _MARGIN
        # The picture's own edges cut nothing.
        self._interiors = windows + np.where(windows == windows[-1], -np.inf, margins) * _INWARDS
        self.cut_sides = (self.boxes - self._interiors[self.views]) * _INWARDS <= 0
        self.is_cut = self.cut_sides.any(axis=1)

    def objects(self, any_class: bool) -> list[list[int]]:
        """Each object's sightings, the best first. A view gives an object one at most, since the
        detector has already told apart what one view shows."""
        visitors = [self._visitors(tile) for tile in range(len(self.windows) - 1)]
        trusted = ~self._outdone(visitors)
        pairs = [self._pairs(tile, rows, trusted, any_class) for tile, rows in enumerate(visitors)]
        firsts, seconds, fits = self._matches(*np.concatenate(pairs, axis=1))
        order = np.argsort(-fits * np.sqrt(self.scores[firsts] * self.scores[seconds]))
        views, scores = self.views.tolist(), self.scores.tolist()
        object_of = {row: {views[row]: row} for row in np.flatnonzero(trusted).tolist()}
        for first, second in zip(firsts[order].tolist(), seconds[order].tolist(), strict=True):
            smaller, larger = sorted((object_of[first], object_of[second]), key=len)
            if larger.keys().isdisjoint(smaller):
                larger |= smaller
                object_of |= dict.fromkeys(smaller.values(), larger)
        distinct = {id(one): one for one in object_of.values()}.values()
        return [sorted(one.values(), key=lambda row: (-scores[row], row)) for one in distinct]

    def take(self, results: Sequence[DetectionResult], rows: np.ndarray) -> list[DetectionResult]:
        """Each view's result, with only these sightings, which are in order."""
        by_view = np.split(rows, np.searchsorted(rows, self._starts[1:-1]))
        shares = zip(results, by_view, self._starts, strict=False)
        return [result[own - start] for result, own, start in shares]

    def outline(self, row: int, window: np.ndarray) -> np.ndarray:
        """float32 ``[N, 2]``: the part of a rotated box that lies in a window."""
        assert self.corners is not None
        return _common(self.corners[row], window[[[0, 1], [2, 1], [2, 3], [0, 3]]])

    def _visitors(self, tile: int) -> np.ndarray:
        """The sightings of other views that reach into a tile."""
        _, top, _, bottom = window = self.windows[tile]
        band = np.searchsorted(self.windows[:-1, 1], [2 * top - bottom + 1, bottom])
        rows = np.r_[slice(*self._starts[band]), slice(*self._starts[-2:])]
        return rows[(self.views[rows] != tile) & (_area(_clipped(self.boxes[rows], window)) > 0)]

    def _outdone(self, visitors: list[np.ndarray]) -> np.ndarray:
        """The sightings that a tile has had a better look at: it holds all of a cut box with room
        to spare, or enlarges one from the whole picture. Whatever it found there stands."""
        is_held = np.zeros_like(self.is_cut)
        for rows, interior in zip(visitors, self._interiors, strict=False):
            is_held[rows] |= _within(self.boxes[rows], interior)
        return is_held & (self.is_cut | (self.views == len(self.windows) - 1))

    def _pairs(
        self, tile: int, visitors: np.ndarray, trusted: np.ndarray, any_class: bool
    ) -> np.ndarray:
        """``[2, N]``: the tile's sightings, and those of later views that touch them."""
        own = np.arange(*self._starts[tile : tile + 2])
        own, later = own[trusted[own]], visitors[trusted[visitors] & (self.views[visitors] > tile)]
        ours, theirs = self.boxes[own].T[:, :, None], self.boxes[later].T[:, None]
        touch = ((ours[:2] < theirs[2:]) & (theirs[:2] < ours[2:])).all(axis=0)
        if not any_class:
            touch &= self.labels[own, None] == self.labels[later]
        rows, columns = touch.nonzero()
        return np.array([own[rows], later[columns]])

    def _matches(self, firsts: np.ndarray, seconds: np.ndarray) -> tuple[np.ndarray, ...]:
        """The pairs that agree within what both their views show, and their IoU there."""
        shown = _clipped(self.windows[self.views[firsts]], self.windows[self.views[seconds]])
        if self.corners is None:
            ours, theirs = (_clipped(self.boxes[rows], shown) for rows in (firsts, seconds))
            first, second, both = map(_area, (ours, theirs, _clipped(ours, theirs)))
        else:
            areas = list(map(self._rotated_areas, firsts, seconds, shown))
            first, second, both = np.reshape(areas, (-1, 3)).T
        fits = both / np.maximum(first + second - both, 1e-9)
        is_part = self.is_cut[firsts] & (both > _INSIDE * first)
        is_part |= self.is_cut[seconds] & (both > _INSIDE * second)
        agree = (fits > _SAME) | is_part
        return firsts[agree], seconds[agree], fits[agree]

    def _rotated_areas(self, first: int, second: int, window: np.ndarray) -> list[float]:
        ours, theirs = self.outline(first, window), self.outline(second, window)
        shapes = ours, theirs, _common(ours, theirs)
        return [cv2.contourArea(one) if len(one) else 0.0 for one in shapes]


def _common(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of two convex polygons."""
    points = None
    if len(first) and len(second):
        _, points = cv2.intersectConvexConvex(first.astype(np.float32), second.astype(np.float32))
    return np.empty((0, 2), np.float32) if points is None else points.reshape(-1, 2)


def _within(boxes: np.ndarray, windows: np.ndarray) -> np.ndarray:
    return ((boxes - windows) * _INWARDS > 0).all(axis=-1)


def _clipped(boxes: np.ndarray, windows: np.ndarray) -> np.ndarray:
    return np.maximum(boxes * _INWARDS, windows * _INWARDS) * _INWARDS


def _area(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(axis=-1)
