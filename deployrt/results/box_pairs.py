"""Pairing two backends' boxes. Rows are [K, 6] of corners, score and class."""

from __future__ import annotations

import numpy as np

from deployrt.results.agreement import Agreement, Tolerance

_SAME_OBJECT_IOU = 0.5


def compare_rows(
    found: np.ndarray,
    expected: np.ndarray,
    loosely_found: np.ndarray,
    loosely_expected: np.ndarray,
    tolerance: Tolerance,
) -> Agreement:
    tally = Agreement(len(expected))
    # Each row may be used once, or a duplicated box would pass.
    lost, surplus = _pair_off(tally, expected, found, tolerance, loosely=False)
    lost = _excuse(tally, lost, loosely_found, found, tolerance)
    surplus = _excuse(tally, surplus, loosely_expected, expected, tolerance)
    unpaired = len(lost)
    lost, surplus = _pair_off(tally, lost, surplus, tolerance, loosely=True)
    tally.beyond_tolerance = unpaired - len(lost)
    tally.missing, tally.extra = len(lost), len(surplus)
    return tally


def _pair_off(
    tally: Agreement, ours: np.ndarray, theirs: np.ndarray, tolerance: Tolerance, loosely: bool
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
            tally.box_difference = max(tally.box_difference, float(difference[:4].max()))
            tally.score_difference = max(tally.score_difference, float(difference[4]))
    return ours[ours_left], theirs[theirs_left]


def _excuse(
    tally: Agreement,
    rows: np.ndarray,
    candidates: np.ndarray,
    kept: np.ndarray,
    tolerance: Tolerance,
) -> np.ndarray:
    """Leave out the rows that the other side saw as well, and decided against."""

    def twins(row: np.ndarray, others: np.ndarray) -> int:
        return int((_distance(row, others, tolerance) <= 1).sum())

    excused = np.array([twins(row, candidates) > twins(row, kept) for row in rows], bool)
    tally.close_calls += int(excused.sum())
    return rows[~excused]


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
