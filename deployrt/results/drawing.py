"""What every task draws with: pens, colours and tags."""

from __future__ import annotations

import colorsys
import os
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from deployrt.log import warn_once
from deployrt.media.images import to_bgr
from deployrt.ops.image import values
from deployrt.ops.paint.cpu import paint
from deployrt.ops.paint.marks import Colour, Ink, Mark
from deployrt.results import lettering
from deployrt.results.names import class_name

MAX_NAME_LENGTH = 48  # A longer class name is cut in the picture.
MAX_FONT_SIZE = 50.0

_LARGEST_KEPT_FONT = 2.5  # That of a 4K frame. Larger text would fill the memory.
_GOLDEN_TURN = 0.381966  # Of the colour wheel; it keeps neighbouring ids far apart.
_FAR = 2**24  # Coordinates are clipped to this, which OpenCV can still draw.


class Pen(NamedTuple):
    line_size: int
    font_size: float  # 0 writes nothing.
    font_color: Sequence[float]
    font_thickness: int

    @classmethod
    def checked(cls, line_size: Any, font_size: Any, font_color: Any, font_thickness: Any) -> Pen:
        return cls(
            values.whole("line_size", line_size),
            values.triple("font_size", font_size, 0, MAX_FONT_SIZE)[0],
            values.triple("font_color", font_color, 0, 255),
            values.whole("font_thickness", font_thickness, most=255),
        )

    @classmethod
    def suiting(cls, canvas: np.ndarray) -> Pen:
        """Lines and text that grow with the image."""
        # In steps, so that pictures of about one size share their lettering.
        zoom = max(round((canvas.shape[0] * canvas.shape[1]) ** 0.5 / 150) / 4, 1.0)
        return cls(round(2 * zoom), 0.5 * zoom, (255, 255, 255), round(zoom))

    @property
    def text_colour(self) -> Colour:
        return tuple(map(round, self.font_color))


class Spent(np.ndarray):
    """A view of BGR pixels that nobody will read again, so that drawing needs no copy of them."""


def canvas_of(image: Any) -> np.ndarray:
    """A BGR copy to draw on."""
    if type(image) is Spent and image.flags.carray:
        return np.asarray(image)
    return np.array(to_bgr(image), order="C")


@lru_cache(maxsize=1024)
def class_colour(label: int) -> Colour:
    """A colour for each class, dark enough for white text."""
    hue = (0.6 + label * _GOLDEN_TURN) % 1
    brightness = 0.62 if 0.1 < hue < 0.53 else 0.9  # Yellow to cyan look lighter.
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.9, brightness)[::-1])


def whole_points(points: np.ndarray) -> np.ndarray:
    """Finite coordinates as int32, which OpenCV can draw."""
    return np.rint(points.clip(-_FAR, _FAR)).astype(np.int32)


def draw_tags(
    canvas: np.ndarray, texts: Sequence[str], labels: Sequence[int], places: Any, pen: Pen
) -> None:
    """Each text on its label's colour, at a box [K, 4] or a point [K, 2], and clear of the others.

    Earlier ones choose their place first, and one that finds none is left out.
    """
    if pen.font_size and len(texts):
        boxes = np.asarray(places, np.float64)[:, [0, 1, -2, -1]].tolist()
        ink = inker(pen)
        rows = zip(boxes, labels, texts, strict=True)
        marks = [(box, class_colour(label), [ink(text)]) for box, label, text in rows]
        paint(canvas, marks, 0, pen.text_colour)


def draw_list(
    canvas: np.ndarray, scores: np.ndarray, labels: np.ndarray, names: Sequence[str], pen: Pen
) -> None:
    """A caption for each class, down from the top left corner, as far as there is room."""
    top, ink, marks = 0, inker(pen), list[Mark]()
    for label, score in zip(labels.tolist(), scores.tolist(), strict=True):
        tag = ink(legible_name(names, label)), ink(f"{score:.2f}")
        top += max(len(piece.pixels) for piece in tag)
        if marks and top > len(canvas):
            break
        bottom = min(top, len(canvas) - 1)
        marks.append(((0, bottom, 0, bottom), class_colour(label), tag))
    paint(canvas, marks, 0, pen.text_colour)


def inker(pen: Pen) -> Callable[[str], Ink]:
    """Letters a word or a number. A job draws the same few over and over, so they are kept."""
    style = pen.font_size, pen.font_thickness, os.environ.get(lettering.FONT_VARIABLE)
    return (_kept_inker if pen.font_size <= _LARGEST_KEPT_FONT else _new_inker)(*style)


def _new_inker(font_size: float, thickness: int, _font: str | None) -> Callable[[str], Ink]:
    letter = partial(lettering.render, scale=font_size, thickness=thickness)
    return lru_cache(maxsize=512)(lambda text: Ink.of(letter(text)))


_kept_inker = lru_cache(maxsize=16)(_new_inker)


def legible_name(names: Sequence[str], label: int) -> str:
    name = class_name(names, label)
    if not name.isprintable():
        name = "".join(c if c.isprintable() else " " for c in name)
    if len(name) > MAX_NAME_LENGTH:
        name = f"{name[: MAX_NAME_LENGTH - 3]}..."
    if lettering.can_draw(name):
        return name
    warn_once(
        "No font here can draw some class names, so their ids are drawn instead. Install a font "
        f"that has them, such as Noto Sans CJK, or set {lettering.FONT_VARIABLE} to a font file."
    )
    return f"class {label}"
