"""Detections as plain rows. A JSON line's are tidy: counted, rounded, and the best first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np

from deployrt.ops.box_text import box_text
from deployrt.results.columns import Columns
from deployrt.results.names import class_name

T = TypeVar("T")

_SCORE_DIGITS, _BOX_DIGITS = 6, 3
_SCALES = {digits: np.array(10.0**digits) for digits in (_SCORE_DIGITS, _BOX_DIGITS)}


def box_dict(result: Columns, tidy: bool) -> dict[str, Any]:
    if result._only_fresh_boxes():
        arrays, more = result._arrays, {}
    else:
        result._checked_length()
        arrays, more = result._held() | {"boxes": result._bounds()}, _more_columns(result, tidy)
    scores = _numbers(result, "scores", arrays, _SCORE_DIGITS if tidy else None)
    boxes = _numbers(result, "boxes", arrays, _BOX_DIGITS if tidy else None)
    labels = arrays["label_ids"].tolist()
    rows = [
        {"class": name, "label_id": label, "score": score, "box": box}
        for name, label, score, box in zip(
            names_of(result.names, labels), labels, scores, boxes, strict=True
        )
    ]
    for key, column in more.items():
        for row, value in zip(rows, column, strict=True):
            row[key] = value
    if not tidy:
        return {"detections": rows}
    rows = best_first(rows, arrays["scores"].tolist())
    counts: dict[str, int] = {}  # A Counter takes longer to make than a few rows do to count.
    for name in map(itemgetter("class"), rows):
        counts[name] = counts.get(name, 0) + 1
    return {"counts": counts, "detections": rows}


def tidy_text(result: Columns) -> str | None:
    """The JSON of the tidy ``box_dict`` without its braces, where there is a quick way to it."""
    if not result._only_fresh_boxes():
        return None
    arrays = result._arrays
    return box_text(arrays["boxes"], arrays["scores"], arrays["label_ids"], tuple(result.names))


def best_first(rows: list[T], scores: list[float]) -> list[T]:
    """Not by argsort, which gives up the GIL however short the array."""
    return [rows[row] for row in sorted(range(len(rows)), key=scores.__getitem__, reverse=True)]


def names_of(names: Sequence[str], labels: list[int]) -> Iterator[str]:
    return map({label: class_name(names, label) for label in set(labels)}.__getitem__, labels)


def _numbers(
    result: Columns, name: str, arrays: dict[str, np.ndarray], digits: int | None
) -> list[Any]:
    """A list that a program has set keeps its own precision."""
    own = vars(result).get(name)
    if own is None or not len(own):
        return _rounded(arrays[name], digits)
    values = np.array(own, np.float64).tolist()
    if digits is None:
        return values
    if name == "scores":
        return [round(value, digits) for value in values]
    return [[round(value, digits) for value in row] for row in values]


def _more_columns(result: Columns, tidy: bool) -> dict[str, list[Any]]:
    """What the rows have besides a box."""
    columns: dict[str, list[Any]] = {}
    if len(tracks := result.track_ids_array):
        columns["track_id"] = [None if track < 0 else track for track in tracks.tolist()]
    shapes = {"rotated_box": result.rotated_boxes_array, "keypoints": result.keypoints_array}
    for key, values in shapes.items():
        if len(values):
            columns[key] = _rounded(values, _BOX_DIGITS if tidy else None)
    if masks := result.instance_masks:
        columns["mask"] = masks.run_lengths()
    return columns


def _rounded(values: np.ndarray, digits: int | None) -> list[Any]:
    """As ``round`` gives them, since a float32 times a million is exact in float64."""
    if digits is None or not len(values):
        return values.tolist()
    return (np.rint(values.astype(np.float64) * _SCALES[digits]) / _SCALES[digits]).tolist()
