"""Lines and zones, and telling when a track has really passed into or out of one."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from numbers import Real
from typing import Any

import cv2
import numpy as np

from deployrt.errors import OptionError

Point = tuple[float, float]
_FARTHEST = 1_000_000  # The longest side of a frame.


class Line:
    """Seen on the screen from its start towards its end, "in" is to the left."""

    def __init__(self, given: Any) -> None:
        self.points = _points(given, "A line is x1,y1,x2,y2")
        if len(self.points) != 2 or self.points[0] == self.points[1]:
            raise OptionError(f"A line is x1,y1,x2,y2, two different points, not {given!r}")
        (self._x, self._y), (x, y) = self.points
        self._length = math.hypot(x - self._x, y - self._y)
        self.inwards = (y - self._y) / self._length, (self._x - x) / self._length

    def depth(self, point: Point) -> float:
        """The distance from the line and its extension, which is positive on the side of "in"."""
        return (point[0] - self._x) * self.inwards[0] + (point[1] - self._y) * self.inwards[1]

    def is_met(self, before: Point, after: Point) -> bool:
        """Whether a step from one side to the other passes between the ends."""
        share = self.depth(before) / (self.depth(before) - self.depth(after))
        x, y = (a + share * (b - a) for a, b in zip(before, after, strict=True))
        along = (y - self._y) * self.inwards[0] - (x - self._x) * self.inwards[1]
        return 0 <= along <= self._length

    def passage(self, start: Point, margin: float) -> Passage:
        depth = self.depth(start)
        return Passage(self, start, depth >= 0, depth >= 0, abs(depth) > margin)


class Zone:
    def __init__(self, given: Any) -> None:
        form = "A zone is x1,y1,x2,y2,x3,y3... around it, or two opposite corners"
        self.points = _points(given, form)
        if len(self.points) == 2:
            (left, top), (right, bottom) = self.points
            self.points = ((left, top), (right, top), (right, bottom), (left, bottom))
        self._outline = np.array(self.points, np.float32)
        if not cv2.contourArea(cv2.convexHull(self._outline)):
            raise OptionError(f"{form}, and {given!r} has no area")
        sides = zip(self.points, self.points[1:] + self.points[:1], strict=True)
        if any(_parts(a, b) and _parts(b, a) for a, b in combinations(sides, 2)):
            raise OptionError(f"The sides of the zone {given!r} cross. Give its corners in turn.")

    def depth(self, point: Point) -> float:
        """The distance from the border, which is positive inside."""
        return cv2.pointPolygonTest(self._outline, point, True)

    def is_met(self, before: Point, after: Point) -> bool:
        return True

    def passage(self, start: Point, margin: float) -> Passage:
        """A track that appears inside has come in."""
        return Passage(self, start, False, False, True)


@dataclass(slots=True)
class Passage:
    """One track at one gate. A crossing counts at once, and the next only when the track has been
    ``margin`` clear of the gate, so jitter counts once."""

    gate: Line | Zone
    point: Point
    is_in: bool  # As counted.
    _is_past: bool  # As last seen.
    _is_clear: bool
    _came_through: bool = False  # Rather than round an end of a line.

    def crosses(self, point: Point, margin: float) -> bool:
        """Move on to ``point``. After a crossing, ``is_in`` says which way it went."""
        depth = self.gate.depth(point)
        if (depth >= 0) != self._is_past:
            self._is_past, self._came_through = depth >= 0, self.gate.is_met(self.point, point)
        self.point, is_clear = point, abs(depth) > margin
        if self._is_past != self.is_in and (self._is_clear or is_clear):
            self.is_in, self._is_clear = self._is_past, is_clear or not self._came_through
            return self._came_through
        self._is_clear |= is_clear
        return False


def each_of(given: Iterable[Any]) -> list[Any]:
    """Lines or zones, of which a lone one needs no list around it."""
    each = [given] if isinstance(given, str) else list(given)
    return [given] if each and isinstance(each[0], Real) else each


def _parts(side: tuple[Point, Point], ends: tuple[Point, Point]) -> bool:
    """Whether the ends lie on opposite hands of the side."""
    (x, y), (to_x, to_y) = side
    first, second = ((to_x - x) * (b - y) - (to_y - y) * (a - x) for a, b in ends)
    return first * second < 0


def _points(given: Any, form: str) -> tuple[Point, ...]:
    """From text with commas, numbers in a row, or pairs."""
    try:
        words = given.replace(",", " ").split() if isinstance(given, str) else given
        points = np.array(words, float).reshape(-1, 2)
    except (TypeError, ValueError):
        points = np.empty((0, 2))
    if len(points) < 2 or not (np.abs(points) <= _FARTHEST).all():
        raise OptionError(f"{form}, in pixels, not {given!r}")
    return tuple(map(tuple, points.tolist()))
