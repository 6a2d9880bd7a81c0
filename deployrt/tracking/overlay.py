"""Drawing trails, lines, zones and counts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from deployrt.ops.paint.marks import Colour
from deployrt.results.drawing import Pen, class_colour, draw_tags, legible_name, whole_points
from deployrt.tracking.gates import Line, Point, Zone

_LINE_LABEL, _ZONE_LABEL, _TOTAL_LABEL = -2, -1, 0  # Their colours, unlike the first tracks'.
_ARROW = 20  # Times the pen's width.
_MOST_CLASSES = 4


class Overlay(NamedTuple):
    """A tracker at one frame, which any thread may draw later."""

    lines: Sequence[Line]
    zones: Sequence[Zone]
    trails: Mapping[int, Sequence[Point]]
    counts: Mapping[str, Any]

    def draw(self, canvas: np.ndarray) -> np.ndarray:
        pen, counts = Pen.suiting(canvas), self.counts
        limit = np.array(canvas.shape[1::-1]) - 1
        for track, trail in self.trails.items():
            points, colour = whole_points(np.array(trail)), class_colour(track)
            cv2.polylines(canvas, [points], False, colour, pen.line_size)
            cv2.circle(canvas, points[-1].tolist(), 2 * pen.line_size, colour, cv2.FILLED)

        most = sorted(counts["distinct"].items(), key=lambda one: -one[1])[:_MOST_CLASSES]
        names = ", ".join(f"{number} {_drawable(name)}" for name, number in most)
        texts = [(f"distinct: {names or 0}", _TOTAL_LABEL)]
        arrows = []
        for number, (line, total) in enumerate(zip(self.lines, counts.get("crossings", ())), 1):  # noqa: B905
            ends = np.array(line.points)
            _, *seen = cv2.clipLine((0, 0, *(limit + 1).tolist()), *whole_points(ends).tolist())
            middle = np.mean(seen, axis=0)
            tip = middle + np.multiply(line.inwards, _ARROW * pen.line_size)
            _outline(canvas, ends, _LINE_LABEL, pen)
            start, end = whole_points(np.array([middle, tip])).tolist()
            for colour, width in _strokes(_LINE_LABEL, pen):
                cv2.arrowedLine(canvas, start, end, colour, width, tipLength=0.35)
            arrows.append((f"line {number} in", _LINE_LABEL, tip.clip(0, limit)))
            texts.append((f"line {number}: {total['in']} in, {total['out']} out", _LINE_LABEL))
        for number, (zone, total) in enumerate(zip(self.zones, counts.get("zones", ())), 1):  # noqa: B905
            corners = np.array(zone.points)
            _outline(canvas, corners, _ZONE_LABEL, pen)
            arrows.append((f"zone {number}", _ZONE_LABEL, corners[0].clip(0, limit)))
            text = f"zone {number}: {total['inside']} inside, {total['entered']} entered"
            texts.append((text, _ZONE_LABEL))
        row = 44 * pen.font_size
        tags = [(*one, np.array([0, n * row])) for n, one in enumerate(texts, 1)] + arrows
        words, labels, places = zip(*tags, strict=True)
        draw_tags(canvas, words, labels, places, pen)
        return canvas


def _strokes(label: int, pen: Pen) -> list[tuple[Colour, int]]:
    """A white rim shows on any ground."""
    return [((255, 255, 255), 2 * pen.line_size + 1), (class_colour(label), pen.line_size)]


def _outline(canvas: np.ndarray, points: np.ndarray, label: int, pen: Pen) -> None:
    for colour, width in _strokes(label, pen):
        cv2.polylines(canvas, [whole_points(points)], len(points) > 2, colour, width)


def _drawable(name: str) -> str:
    return legible_name([name], 0)
