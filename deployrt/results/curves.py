"""Precision and recall of a detector's boxes at an IoU of 0.5, and their picture."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from deployrt.results import lettering
from deployrt.results.drawing import class_colour, legible_name
from deployrt.results.picture_files import write_picture

_SIDE, _MARGIN, _LEGEND, _ROW = 480, 70, 290, 24  # Pixels.
_NAMED_CLASSES = 12
_BLACK, _GREY, _PALE = (30, 30, 30), (200, 200, 200), (235, 235, 235)

Colour = tuple[int, ...]


class Curves(NamedTuple):
    # Each class's precision at 101 recalls from 0 to 1, the class with the most objects first.
    precision_by_class: dict[str, np.ndarray]
    # Over all classes' boxes together, if those that score at least each of ``scores`` are kept.
    scores: np.ndarray  # Falling.
    precision: np.ndarray
    recall: np.ndarray

    @classmethod
    def of(
        cls, by_class: dict[str, np.ndarray], scores: np.ndarray, hits: np.ndarray, objects: int
    ) -> Curves:
        """From each box's score, and whether it found one of the ``objects``."""
        order = np.argsort(-scores, kind="stable")
        scores, found = scores[order], hits[order].cumsum()
        ends = np.flatnonzero(np.diff(scores, append=-np.inf))  # No threshold parts equal scores.
        return cls(by_class, scores[ends], found[ends] / (ends + 1), found[ends] / max(objects, 1))

    @property
    def f1(self) -> np.ndarray:
        return 2 * self.precision * self.recall / np.maximum(self.precision + self.recall, 1e-12)

    def best(self) -> dict[str, float | None]:
        """The best F1, and a threshold of few digits that gives it. None if nothing was found."""
        names = "best_f1", "best_f1_conf", "best_f1_precision", "best_f1_recall"
        if not self.f1.any():
            return dict.fromkeys(names)
        at = int(self.f1.argmax())
        kept, dropped = self.scores[at], self.scores[at + 1] if at + 1 < len(self.scores) else -1
        # Strictly between the two, since some models keep a score that equals the threshold.
        below = ((math.ceil(kept * 10**n) - 1) / 10**n for n in range(2, 9))
        conf = next((one for one in below if dropped < np.float32(one) < kept), kept)
        values = self.f1[at], conf, self.precision[at], self.recall[at]
        return dict(zip(names, map(float, values), strict=True))

    def plot(self) -> np.ndarray:
        """BGR: each class's precision by its recall, and all boxes' figures by the threshold."""
        width = 3 * _MARGIN + 2 * _SIDE + _LEGEND
        canvas = np.full((_SIDE + 2 * _MARGIN, width, 3), 255, np.uint8)
        self._plot_classes(canvas, _MARGIN)
        self._plot_thresholds(canvas, 2 * _MARGIN + _SIDE + _LEGEND)
        return canvas

    def save(self, path: str | os.PathLike[str]) -> Path:
        return write_picture(Path(path), self.plot())

    def _plot_classes(self, canvas: np.ndarray, left: int) -> None:
        line = _chart(canvas, left, "Precision at IoU 0.5", "recall")
        names, curves = list(self.precision_by_class), list(self.precision_by_class.values())
        if not curves:
            return
        recalls = np.linspace(0, 1, len(curves[0]))
        colours = [class_colour(n) if n < _NAMED_CLASSES else _GREY for n in range(len(curves))]
        for curve, colour in reversed(list(zip(curves, colours, strict=True))):
            line(recalls, curve, colour, 1)
        line(recalls, np.mean(curves, axis=0), _BLACK, 3)
        legend: list[tuple[str, Colour]] = [(f"{np.mean(curves):.3f}  mean (mAP50)", _BLACK)]
        for n, curve in enumerate(curves[:_NAMED_CLASSES]):
            legend.append((f"{curve.mean():.3f}  {legible_name(names, n)[:22]}", colours[n]))
        if len(curves) > _NAMED_CLASSES:
            legend.append((f"{len(curves) - _NAMED_CLASSES} rarer classes", _GREY))
        for row, (text, colour) in enumerate(legend):
            _key(canvas, text, colour, left + _SIDE + 16, _MARGIN + 10 + row * _ROW)

    def _plot_thresholds(self, canvas: np.ndarray, left: int) -> None:
        f1, conf, *_ = self.best().values()
        title = "Nothing was found" if f1 is None else f"Best F1 {f1:.3f} at threshold {conf:g}"
        line = _chart(canvas, left, title, "threshold")
        if f1 is None:
            return
        line([conf, conf], [0, 1], _GREY, 2)
        figures = {"precision": self.precision, "recall": self.recall, "F1": self.f1}
        colours = class_colour(0), class_colour(2), _BLACK
        for place, ((name, values), colour) in enumerate(
            zip(figures.items(), colours, strict=True)
        ):
            line(self.scores, values, colour, 2)
            _key(canvas, name, colour, left + 10 + 130 * place, _MARGIN + _SIDE - 16)


def _chart(canvas: np.ndarray, left: int, title: str, across: str) -> Callable[..., None]:
    """Draw axes from 0 to 1, and return what draws a line within them."""
    bottom = _MARGIN + _SIDE

    def line(x: Sequence[float], y: Sequence[float], colour: Colour, thickness: int) -> None:
        points = np.column_stack([x, y]).clip(0, 1) * (_SIDE, -_SIDE) + (left, bottom)
        fine = np.rint(points * 16).astype(np.int32)
        cv2.polylines(canvas, [fine], False, colour, thickness, cv2.LINE_AA, 4)

    for tick in np.linspace(0, 1, 6).tolist():
        line([tick, tick], [0, 1], _PALE, 1)
        line([0, 1], [tick, tick], _PALE, 1)
        _write(canvas, f"{tick:.1f}", left + round(tick * _SIDE) - 12, bottom + 16)
        _write(canvas, f"{tick:.1f}", left - 34, bottom - round(tick * _SIDE))
    line([0, 0, 1], [1, 0, 0], _BLACK, 1)
    _write(canvas, title, left, _MARGIN - 28, 0.65)
    _write(canvas, across, left + _SIDE // 2 - 30, bottom + 42)
    return line


def _key(canvas: np.ndarray, text: str, colour: Colour, x: int, y: int) -> None:
    cv2.line(canvas, (x, y), (x + 20, y), colour, 3)
    _write(canvas, text, x + 28, y)


def _write(canvas: np.ndarray, text: str, left: int, middle: int, scale: float = 0.5) -> None:
    ink = lettering.render(text, scale, 1)
    area = canvas[middle - len(ink) // 2 :, left:][: len(ink), : ink.shape[1]]
    np.minimum(area, 255 - ink[: area.shape[0], : area.shape[1], None], out=area)
