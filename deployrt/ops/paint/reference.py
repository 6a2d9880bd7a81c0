"""paint.cpp in NumPy, for where that was not built."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from deployrt.ops.paint.marks import Colour, Ink, Mark

_FAR = 2**24

Rect = tuple[int, int, int, int]  # Left, top, right and bottom, ends excluded.


def paint(canvas: np.ndarray, marks: Sequence[Mark], line: int, text_colour: Colour) -> None:
    edged = [(_outer_edge(box, line), colour, tag) for box, colour, tag in marks if _is_finite(box)]
    for (left, top, right, bottom), colour, _ in reversed(edged):
        for y in (top, bottom - line):
            _area(canvas, (left, y, right, y + line))[:] = colour
        for x in (left, right - line):
            _area(canvas, (x, top, x + line, bottom))[:] = colour
    taken: list[Rect] = []
    for box, colour, tag in edged:
        if tag and _meet(box, (-1, -1, canvas.shape[1], canvas.shape[0])):
            ink = _side_by_side(tag)
            if place := _find_place(canvas, box, ink.shape, taken):
                taken.append(place)
                area = _area(canvas, place)
                share = ink[: area.shape[0], : area.shape[1], None].astype(np.int32)
                area[:] = ((255 - share) * colour + share * text_colour + 127) // 255


def _is_finite(box: Sequence[float]) -> bool:
    return all(map(math.isfinite, box))


def _outer_edge(box: Sequence[float], line: int) -> Rect:
    x1, y1, x2, y2 = (round(min(max(value, -_FAR), _FAR)) - line // 2 for value in box)
    return min(x1, x2), min(y1, y2), max(x1, x2) + line, max(y1, y2) + line


def _area(canvas: np.ndarray, rect: Rect) -> np.ndarray:
    left, top, right, bottom = (max(value, 0) for value in rect)
    return canvas[top:bottom, left:right]


def _meet(one: Rect, other: Rect) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]


def _side_by_side(tag: Sequence[Ink]) -> np.ndarray:
    height = max(len(ink.pixels) for ink in tag)
    spare = [(ink.pixels, height - len(ink.pixels)) for ink in tag]
    return np.hstack([np.pad(ink, [(n // 2, n - n // 2), (0, 0)]) for ink, n in spare])


def _find_place(
    canvas: np.ndarray, box: Rect, size: tuple[int, ...], taken: Sequence[Rect]
) -> Rect | None:
    (left, top, right, bottom), (height, width) = box, size
    tops = top - height, top, top - 2 * height, top + height, bottom, bottom - height
    for y, x in product(tops, (left, right - width)):
        x, y = max(min(x, canvas.shape[1] - width), 0), max(min(y, len(canvas) - height), 0)
        place = x, y, x + width, y + height
        if not any(_meet(one, place) for one in taken):
            return place
    return None
