"""Pairing two backends' boxes. Rows are [K, 7] of corners, score, class and row number."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from deployrt.results.agreement import Agreement, Tolerance

_SAME_OBJECT_IOU = 0.5


def compare_rows(
    found: np.ndarray,
    expected: np.ndarray,
    loosely_found: np.ndarray,
    loosely_expected: np.ndarray,
    tolerance: Tolerance,
    alike: Callable[[int, int], bool],
) -> Agreement:
    """``alike`` says whether a found and an expected row agree in all else that they have."""
    tally = Agreement(len(expected))
    # Each row may be used once, or a duplicated box would pass.
    lost, surplus, pairs = _pair_off(tally, expected, found, tolerance, loosely=False)
    tally.beyond_tolerance = sum(not alike(theirs, ours) for ours, theirs in pairs)
    lost = _excuse(tally, lost, loosely_found, found, tolerance)
    surplus = _excuse(tally, surplus, loosely_expected, expected, tolerance)
    lost, surplus, pairs = _pair_off(tally, lost, surplus, tolerance, loosely=True)
    tally.beyond_tolerance += len(pairs)
    tally.missing, tally.extra = len(lost), len(surplus)
    return tally


def _pair_off(
    tally: Agreement, ours: np.ndarray, theirs: np.ndarray, tolerance: Tolerance, loosely: bool
) -> tuple[np.ndarray, np.ndarray, list[tuple[int, int]]]:
    """Note the differences within each pair. Returns the rows that are left on each side, and
    the pairs' row numbers."""
    pairs = []
    ours_left, theirs_left = np.ones(len(ours), bool), np.ones(len(theirs), bool)
    for place, row in enumerate(ours):
        distance = _distance(row, theirs, tolerance)
        fits = _overlap(row, theirs) > _SAME_OBJECT_IOU if loosely else distance <= 1
        choices = np.flatnonzero(fits & theirs_left & np.isfinite(distance))
        if len(choices):
            best = choices[distance[choices].argmin()]
            ours_left[place] = theirs_left[best] = False
            pairs.append((int(row[6]), int(theirs[best, 6])))
            difference = np.abs(row - theirs[best])
            tally.box_difference = max(tally.box_difference, float(difference[:4].max()))
            tally.score_difference = max(tally.score_difference, float(difference[4]))
    return ours[ours_left], theirs[theirs_left], pairs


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
