"""Telling a wrong output from one that differs by rounding.

Beside the reference's output there may be ``others``: its outputs for slightly shaken inputs.
Where those move, the graph itself is unsteady, and a backend may move as well.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np


class Rounding(NamedTuple):
    """What arithmetic of some precision may do to an output."""

    error: float  # As a share of the largest value near it.
    least_scale: float  # Values are not held to a finer scale than this, unless all are smaller.
    strays: float  # The share of values that may go beyond, as across a threshold in the graph.
    lost_rows: float  # The share of selected rows that may have no twin.
    spare: int  # So many whole numbers or rows may differ besides.
    shake: float  # The noise that stands for it, as a share of the input's range.


FINE = Rounding(error=2e-3, least_scale=0.05, strays=1e-3, lost_rows=0.1, spare=0, shake=3e-5)
COARSE = Rounding(error=0.05, least_scale=0.5, strays=0.02, lost_rows=0.5, spare=1, shake=4e-3)

_MARGIN = 4  # A backend may move so many times as far as shaking does.
_SHORTEST_SLICE = 16
_MOST_ROWS, _MOST_COLUMNS = 300, 256  # Of those that are matched. The rest only cost time.
_SPARE_ROWS = 1  # Equal scores may meet in NMS, where shaking does not part them.
_SPARE_VALUES = 10
_TWIN_SHARE = 0.98  # Of a row's values.


def values_differ(
    found: np.ndarray, expected: np.ndarray, rounding: Rounding, others: Sequence[np.ndarray] = ()
) -> str | None:
    """Compare position by position. Returns what is wrong, if anything is."""
    if any(other.shape != expected.shape for other in others):
        return rows_differ(found, expected, rounding, others, batch=0)
    if found.shape != expected.shape:
        return f"has the shape {list(found.shape)}, not {list(expected.shape)}"
    if expected.dtype.kind != "f":
        wrong = np.count_nonzero(found != expected)
        unsteady = max((np.count_nonzero(other != expected) for other in others), default=0)
        allowed = rounding.strays * expected.size + rounding.spare + _MARGIN * unsteady
        return f"differs in {wrong / expected.size:.1%} of its values" if wrong > allowed else None
    finite = np.isfinite(expected)
    if expected.size and np.isnan(expected).all() and not np.isnan(found).all():
        return "has numbers where there should be only NaN"
    with np.errstate(all="ignore"):
        gap = np.abs(found.astype(np.float32) - expected)
        slack = _slack(np.where(finite, expected, 0).astype(np.float32), rounding, others)
        off = finite & ~(gap <= slack)
        # Most scores are near 0 whatever goes wrong, and must not thin out the share.
        telling = np.count_nonzero(off | (np.abs(expected) > slack))
    allowed = min(rounding.strays * expected.size, rounding.strays * telling + _SPARE_VALUES)
    if np.count_nonzero(off) <= allowed:
        return None
    worst = np.argmax(np.where(off, gap, -1))
    return (
        f"differs in {off.mean():.1%} of its values "
        f"({found.flat[worst]:.4g} where {expected.flat[worst]:.4g} is expected)"
    )


def _slack(expected: np.ndarray, rounding: Rounding, others: Sequence[np.ndarray]) -> np.ndarray:
    size = np.abs(expected)
    least = rounding.least_scale * min(float(size.max(initial=0)), 1)
    slack = rounding.error * np.maximum(_local(size, np.max), least) + 1e-7
    if others:
        moved = np.max([np.nan_to_num(np.abs(o - expected), nan=np.inf) for o in others], axis=0)
        usual = _local(np.where(np.isfinite(moved), moved, 0), np.mean)
        slack = np.maximum(slack, _MARGIN * np.maximum(moved, usual))
    return slack


def _local(values: np.ndarray, summary: Callable[..., Any]) -> np.ndarray:
    """The least summary of the slices that a value lies in, as boxes and scores share tensors."""
    result = np.asarray(summary(values) if values.size else 0.0)
    for axis, length in enumerate(values.shape):
        if length > 1 and values.size >= _SHORTEST_SLICE * length:
            rest = tuple(other for other in range(values.ndim) if other != axis)
            result = np.minimum(result, summary(values, axis=rest, keepdims=True))
    return result


def rows_differ(
    found: np.ndarray,
    expected: np.ndarray,
    rounding: Rounding,
    others: Sequence[np.ndarray],
    batch: int,
) -> str | None:
    """Compare as sets of rows. Only the rows that every shaken run has must be found."""
    if found.ndim != expected.ndim:
        return f"has the shape {list(found.shape)}, not {list(expected.shape)}"
    if found.shape == expected.shape and any(
        not values_differ(np.sort(found, axis), np.sort(expected, axis), rounding)
        for axis in range(found.ndim)
    ):
        return None
    if expected.dtype.kind != "f" and found.size == expected.size <= batch:  # Counts of rows.
        near = np.isclose(found, expected, rounding.lost_rows, _SPARE_ROWS + rounding.spare)
        steady = all(np.array_equal(other, expected) for other in others)
        return (
            f"is {found.tolist()}, not {expected.tolist()}" if steady and not near.all() else None
        )
    runs = [found, expected, *others]
    free = [axis for axis in range(found.ndim) if len({run.shape[axis] for run in runs}) > 1]
    if len(free) > 1:
        return None  # There are no rows to tell apart.
    axis = free[0] if free else int(found.ndim > 1 and len(found) == batch)
    got, wanted, *shaken = (_rows(run, axis) for run in runs)
    most = max(map(len, (wanted, *shaken)))
    if len(got) > most * (1 + rounding.lost_rows) + _SPARE_ROWS + _MARGIN * rounding.spare:
        return f"has {len(got)} rows, not {len(wanted)}"
    scale = np.maximum(np.abs(wanted).max(axis=0, initial=0), rounding.least_scale)
    slack = rounding.error * scale * (expected.dtype.kind == "f")
    settled = np.unique(wanted[: _MOST_ROWS * 4], axis=0)  # Padding counts once.
    settled = settled[:: len(settled) // _MOST_ROWS + 1]
    for run in shaken:
        settled = settled[_have_twins(settled, run, slack / 2)]
    lost = np.count_nonzero(~_have_twins(settled, got, slack))
    if lost > rounding.lost_rows * len(settled) + _SPARE_ROWS + rounding.spare:
        return f"lacks {lost} of {len(settled)} rows that are expected, in any order"
    return None


def _rows(array: np.ndarray, axis: int) -> np.ndarray:
    array = np.atleast_1d(array)
    width = math.prod(array.shape[axis + 1 :])
    rows = array.reshape(math.prod(array.shape[: axis + 1]), width)
    if width > _MOST_COLUMNS:
        rows = rows[:, np.random.default_rng(0).integers(width, size=_MOST_COLUMNS)]
    return np.nan_to_num(rows.astype(np.float64), posinf=0, neginf=0)


def _have_twins(rows: np.ndarray, among: np.ndarray, slack: np.ndarray) -> np.ndarray:
    needed = _TWIN_SHARE * rows.shape[1]
    twins = [((np.abs(among - row) <= slack).sum(axis=1) >= needed).any() for row in rows]
    return np.array(twins, bool)
