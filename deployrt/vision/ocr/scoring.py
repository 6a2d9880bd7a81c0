"""Scoring OCR against PaddleOCR's label files: an image's name, a tab, and its truth."""

from __future__ import annotations

import json
import os
from collections import Counter
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import cv2
import numpy as np

from deployrt.errors import InputError
from deployrt.ops.image.plan import Size
from deployrt.results.ocr import OCRResult
from deployrt.results.ocr_text import edit_distance
from deployrt.vision.scoring import Scores, some_of

_OVERLAP = 0.5  # At which a box is a line's, as in ICDAR 2015.
_UNREADABLE = ("###", "*")
_LINE_MODELS = {"TextRecognizer": "its text", "DirectionClassifier": "0 or 180"}


class _Line(NamedTuple):
    outline: np.ndarray
    text: str


class TextScorer:
    """Pages give the precision and recall of boxes, and of boxes with the right text. Lone lines
    give the accuracy. Spaces do not count, as in PaddleOCR."""

    def __init__(self, annotations: str | os.PathLike[str], family: str) -> None:
        self._path, self._family, self._tally = annotations, family, Counter[str]()
        try:
            text = Path(annotations).read_bytes()
            lines = text.decode(json.detect_encoding(text)).replace("\r", "\n").split("\n")
        except (OSError, UnicodeError) as error:
            raise InputError(f"Cannot read {annotations} as Unicode text: {error}") from error
        rows = [self._row(line) for line in lines if line.strip()]
        if not rows:
            raise InputError(f"{annotations} names no image")
        self._names, self._truths = [name for name, _ in rows], (truth for _, truth in rows)

    def _row(self, line: str) -> tuple[str, Any]:
        name, tab, truth = line.partition("\t")
        try:
            if not tab:
                raise ValueError("it has no tab")
            if self._family == "DirectionClassifier":
                return name.strip(), ("0", "180").index(truth.strip())
            if self._family in _LINE_MODELS:
                return name.strip(), truth
            return name.strip(), [
                _Line(_outline(one["points"]), str(one["transcription"]))
                for one in json.loads(truth)
            ]
        except (ValueError, TypeError, KeyError, RecursionError, cv2.error) as error:
            wanted = _LINE_MODELS.get(self._family, 'a JSON list of "transcription" and "points"')
            raise InputError(
                f"{self._path} must have an image's name, a tab and {wanted} on each line, as "
                f"PaddleOCR's labels do. {line[:60]!r} does not: {error}"
            ) from None

    def images(self, folder: Path) -> list[Path]:
        # PPOCRLabel writes each name with that of its folder.
        places = [(folder / name, folder / PureWindowsPath(name).name) for name in self._names]
        if missing := [one.name for one, other in places if not (one.is_file() or other.is_file())]:
            raise InputError(f"{folder} lacks {len(missing)} of the images: {some_of(missing)}")
        return [one if one.is_file() else other for one, other in places]

    def add(self, result: OCRResult, size: Size) -> None:
        truth = next(self._truths)
        if isinstance(truth, list):
            self._add_page(result, truth)
        elif isinstance(truth, str):
            self._tally["true"] += 1
            self._add_text(result.text[0], truth)
        else:
            self._tally.update(true=1, read=int(result.cls_labels[0] == truth))

    def _add_page(self, result: OCRResult, truth: list[_Line]) -> None:
        ignored = [line for line in truth if line.text in _UNREADABLE]
        left = [line for line in truth if line.text not in _UNREADABLE]
        self._tally["true"] += len(left)
        for row, box in enumerate(map(_outline, result.corners)):
            overlaps = [_overlap(box, line.outline) for line in left]
            if max(overlaps, default=0) > _OVERLAP:
                line = left.pop(int(np.argmax(overlaps)))
                self._tally.update(found=1, paired=1)
                if result.text:
                    self._add_text(result.text[row], line.text)
            elif all(_shared(box, one.outline) <= cv2.contourArea(box) / 2 for one in ignored):
                self._tally["found"] += 1

    def _add_text(self, read: str, truth: str) -> None:
        read, truth = "".join(read.split()), "".join(truth.split())
        self._tally.update(read=int(read == truth), characters=len(truth))
        self._tally["edits"] += edit_distance(read, truth)

    def finish(self) -> Scores:
        tally = self._tally

        def share(part: float, whole: float) -> float | None:
            return part / whole if whole else None

        def rates(prefix: str, right: int) -> dict[str, float | None]:
            return {
                f"{prefix}precision": share(right, tally["found"]),
                f"{prefix}recall": share(right, tally["true"]),
                f"{prefix}hmean": share(2 * right, tally["found"] + tally["true"]),
            }

        metrics = rates("", tally["paired"])
        if self._family in _LINE_MODELS:
            metrics = {"accuracy": share(tally["read"], tally["true"])}
        elif self._family == "PPOCR":
            metrics |= rates("text_", tally["read"])
        if self._family in ("PPOCR", "TextRecognizer"):
            metrics["character_error_rate"] = share(tally["edits"], tally["characters"])
        rows = [(name, "-" if value is None else f"{value:.4f}") for name, value in metrics.items()]
        return Scores(metrics, (), (), [[*rows, ("lines", tally["true"])]])

    def describe(self, settings: Any) -> dict[str, Any]:
        return {name: value for name, value in vars(settings).items() if isinstance(value, float)}


def _outline(points: Any) -> np.ndarray:
    return cv2.convexHull(np.array(points, np.float32).reshape(len(points), 2))


def _shared(one: np.ndarray, other: np.ndarray) -> float:
    return cv2.intersectConvexConvex(one, other)[0] if min(len(one), len(other)) > 2 else 0.0


def _overlap(one: np.ndarray, other: np.ndarray) -> float:
    shared = _shared(one, other)
    return shared and shared / (cv2.contourArea(one) + cv2.contourArea(other) - shared)
