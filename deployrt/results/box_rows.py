"""Detections as plain rows. A JSON line's are tidy: counted, rounded, and the best first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np

from deployrt.results.names import class_name

T = TypeVar("T")

_SCORE_DIGITS, _BOX_DIGITS = 6, 3
_SCORE_SCALE, _BOX_SCALE = np.array(10.0**_SCORE_DIGITS), np.array(10.0**_BOX_DIGITS)


def tidied(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """From rows of any numbers, such as a program has edited. They are changed."""
    rows.sort(key=lambda row: -row["score"])
    for row in rows:
        row["score"] = round(row["score"], _SCORE_DIGITS)
        row["box"] = [round(value, _BOX_DIGITS) for value in row["box"]]
    return _counted(rows)


def plain_rows(
    names: Sequence[str], boxes: np.ndarray, scores: np.ndarray, label_ids: np.ndarray
) -> dict[str, Any]:
    """From a model's arrays, as they are."""
    return {"detections": _rows(names, label_ids.tolist(), scores.tolist(), boxes.tolist())}


def tidy_rows(
    names: Sequence[str], boxes: np.ndarray, scores: np.ndarray, label_ids: np.ndarray
) -> dict[str, Any]:
    """What ``tidied`` gives, with no call of ``round`` for each number."""
    if not len(scores):
        return _counted([])
    columns = _rounded(scores, _SCORE_SCALE), _rounded(boxes, _BOX_SCALE)
    return _counted(best_first(_rows(names, label_ids.tolist(), *columns), scores.tolist()))


def best_first(rows: list[T], scores: list[float]) -> list[T]:
    """Not by argsort, which gives up the GIL however short the array."""
    return [rows[row] for row in sorted(range(len(rows)), key=scores.__getitem__, reverse=True)]


def names_of(names: Sequence[str], labels: list[int]) -> Iterator[str]:
    return map({label: class_name(names, label) for label in set(labels)}.__getitem__, labels)


def _rows(
    names: Sequence[str], labels: list[int], scores: list[float], boxes: list[Any]
) -> list[dict[str, Any]]:
    rows = zip(names_of(names, labels), labels, scores, boxes, strict=True)
    return [
        {"class": name, "label_id": label, "score": score, "box": box}
        for name, label, score, box in rows
    ]


def _rounded(values: np.ndarray, scale: np.ndarray) -> list[Any]:
    """As ``round`` gives them, since a float32 times a million is exact in float64."""
    return (np.rint(values.astype(np.float64) * scale) / scale).tolist()


def _counted(rows: list[dict[str, Any]]) -> dict[str, Any]:
    return {"counts": Counter(map(itemgetter("class"), rows)), "detections": rows}
