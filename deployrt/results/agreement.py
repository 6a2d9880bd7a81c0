"""Telling whether two backends found the same things."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from deployrt.results.detection import DetectionResult

# Rounding may tip a close call of NMS or of a threshold, but not many.
_CLOSE_CALLS_SHARE = 0.1
_CLOSE_CALLS_ALWAYS_ALLOWED = 2
_SAME_OBJECT_IOU = 0.5


class Tolerance(NamedTuple):
    score: float
    pixels: float


class Findings(NamedTuple):
    """One backend's answer for one image."""

    kept: DetectionResult
    candidates: DetectionResult  # With a lower threshold and no suppression.


@dataclass
class Agreement:
    """Differences from the reference, summed over images."""

    detections: int = 0  # The reference's.
    missing: int = 0
    extra: int = 0
    beyond_tolerance: int = 0
    close_calls: int = 0  # Kept by one side only, though both have it as a candidate.
    score_difference: float = 0.0
    box_difference: float = 0.0  # In pixels of the image.

    @property
    def holds(self) -> bool:
        allowed = max(_CLOSE_CALLS_ALWAYS_ALLOWED, _CLOSE_CALLS_SHARE * self.detections)
        return not (self.missing or self.extra or self.beyond_tolerance) and (
            self.close_calls <= allowed
        )

    def add(self, reference: Findings, other: Findings, tolerance: Tolerance) -> None:
        expected, found = _rows(reference.kept), _rows(other.kept)
        self.detections += len(expected)
        # Each row may be used once, or a duplicated box would pass.
        lost, surplus = self._pair_off(expected, found, tolerance, loosely=False)
        lost = self._excuse(lost, _rows(other.candidates), found, tolerance)
        surplus = self._excuse(surplus, _rows(reference.candidates), expected, tolerance)
        unpaired = len(lost)
        lost, surplus = self._pair_off(lost, surplus, tolerance, loosely=True)
        self.beyond_tolerance += unpaired - len(lost)
        self.missing += len(lost)
        self.extra += len(surplus)

    def _pair_off(
        self, ours: np.ndarray, theirs: np.ndarray, tolerance: Tolerance, loosely: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Note the differences within each pair, and return the rows that are left on each side."""
        ours_left, theirs_left = np.ones(len(ours), bool), np.ones(len(theirs), bool)
        for place, row in enumerate(ours):
            distance = _distance(row, theirs, tolerance)
            fits = _overlap(row, theirs) > _SAME_OBJECT_IOU if loosely else distance <= 1
            choices = np.flatnonzero(fits & theirs_left & np.isfinite(distance))
            if len(choices):
                best = choices[distance[choices].argmin()]
                ours_left[place] = theirs_left[best] = False
                difference = np.abs(row - theirs[best])
                self.box_difference = max(self.box_difference, float(difference[:4].max()))
                self.score_difference = max(self.score_difference, float(difference[4]))
        return ours[ours_left], theirs[theirs_left]

    def _excuse(
        self, rows: np.ndarray, candidates: np.ndarray, kept: np.ndarray, tolerance: Tolerance
    ) -> np.ndarray:
        """Leave out the rows that the other side saw as well, and decided against."""

        def twins(row: np.ndarray, others: np.ndarray) -> int:
            return int((_distance(row, others, tolerance) <= 1).sum())

        excused = np.array([twins(row, candidates) > twins(row, kept) for row in rows], bool)
        self.close_calls += int(excused.sum())
        return rows[~excused]


def _rows(result: DetectionResult) -> np.ndarray:
    """[K, 6] of corners, score and class."""
    return np.column_stack([result.boxes_array, result.scores_array, result.label_ids_array])


def _distance(row: np.ndarray, others: np.ndarray, tolerance: Tolerance) -> np.ndarray:
    """The largest difference, in tolerances; infinite between classes."""
    scale = np.array([*[tolerance.pixels] * 4, tolerance.score])
    largest = (np.abs(others[:, :5] - row[:5]) / scale).max(axis=1, initial=0)
    return np.where(others[:, 5] == row[5], largest, np.inf)


def _overlap(row: np.ndarray, others: np.ndarray) -> np.ndarray:
    sides = np.minimum(others[:, 2:4], row[2:4]) - np.maximum(others[:, :2], row[:2])
    shared = sides.clip(min=0).prod(axis=1)
    union = (others[:, 2:4] - others[:, :2]).prod(axis=1) + (row[2:4] - row[:2]).prod() - shared
    return shared / np.maximum(union, 1e-9)
