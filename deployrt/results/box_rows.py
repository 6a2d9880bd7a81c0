"""Detections as a JSON line holds them: counted, rounded, and the best first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from deployrt.results.names import class_name

_SCORE_DIGITS, _BOX_DIGITS = 6, 3


def tidied(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """From rows of any numbers, such as a program has edited. They are changed."""
    rows.sort(key=lambda row: -row["score"])
    for row in rows:
        row["score"] = round(row["score"], _SCORE_DIGITS)
        row["box"] = [round(value, _BOX_DIGITS) for value in row["box"]]
    return _counted(rows)


def tidy_rows(
    names: Sequence[str], boxes: np.ndarray, scores: np.ndarray, label_ids: np.ndarray
) -> dict[str, Any]:
    """The same from a model's arrays, with no call of ``round`` for each number."""
    labels = label_ids.tolist()
    if not labels:
        return _counted([])
    named = {label: class_name(names, label) for label in set(labels)}
    columns = labels, _rounded(scores, _SCORE_DIGITS), _rounded(boxes, _BOX_DIGITS)
    rows = [
        {"class": named[label], "label_id": label, "score": score, "box": box}
        for label, score, box in zip(*columns, strict=True)
    ]
    # Not argsort, which gives up the GIL however short the array.
    order = sorted(range(len(rows)), key=scores.tolist().__getitem__, reverse=True)
    return _counted([rows[row] for row in order])


def _rounded(values: np.ndarray, digits: int) -> list[Any]:
    """As ``round`` gives them, since a float32 times a million is exact in float64."""
    scaled = values.astype(np.float64)
    scaled *= 10.0**digits
    return (np.rint(scaled) / 10.0**digits).tolist()


def _counted(rows: list[dict[str, Any]]) -> dict[str, Any]:
    return {"counts": Counter(map(itemgetter("class"), rows)), "detections": rows}
