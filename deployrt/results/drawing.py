"""Drawing boxes and captions on an image."""

from __future__ import annotations

import colorsys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np

from deployrt.log import warn_once
from deployrt.media.images import to_bgr
from deployrt.ops.image import values
from deployrt.results import lettering
from deployrt.results.names import class_name

MAX_NAME_LENGTH = 48  # A longer class name is cut in the picture.
MAX_FONT_SIZE = 50.0

_LARGEST_KEPT_FONT = 1.25  # That of a 1080p frame. Larger captions would fill the memory.
_GOLDEN_TURN = 0.381966  # Of the colour wheel; it keeps neighbouring ids far apart.
_FAR = 2**24  # Coordinates are clipped to this, which OpenCV can still draw.

Colour = tuple[int, ...]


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
        zoom = max((canvas.shape[0] * canvas.shape[1]) ** 0.5 / 600, 1.0)
        return cls(round(2 * zoom), 0.5 * zoom, (255, 255, 255), round(zoom))


def canvas_of(image: Any) -> np.ndarray:
    """A BGR copy to draw on."""
    return np.array(to_bgr(image), order="C")


def draw_boxes(
    canvas: np.ndarray,
    outlines: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    masks: Sequence[Any],
    names: Sequence[str],
    pen: Pen,
) -> None:
    """``outlines`` are [K, 4, 2] corners in turn. There is a mask for each, or there are none."""
    order = np.argsort(scores, kind="stable")  # The best end up on top.
    order = order[np.isfinite(outlines).all(axis=(1, 2))[order]]
    corners = np.rint(outlines[order].clip(-_FAR, _FAR)).astype(np.int32)
    classes = labels[order].tolist()
    for row, label, outline in zip(order.tolist(), classes, corners, strict=True):
        if masks:
            _tint(canvas, masks[row], outline, _colour(label))
        cv2.polylines(canvas, [outline], True, _colour(label), pen.line_size)
    if pen.font_size:
        columns = scores[order], corners.min(axis=1), corners.max(axis=1).min(axis=1)
        for label, score, start, end in zip(classes, *(x.tolist() for x in columns), strict=True):
            caption = _caption(names, label, score, pen)
            if end >= 0:
                _put_caption(canvas, caption, *start)


def draw_list(
    canvas: np.ndarray, scores: np.ndarray, labels: np.ndarray, names: Sequence[str], pen: Pen
) -> None:
    """A caption for each class, down from the top left corner, as far as there is room."""
    top = 0
    for label, score in zip(labels.tolist(), scores.tolist(), strict=True):
        if top >= len(canvas):
            return
        caption = _caption(names, label, score, pen)
        _paste(canvas, caption, top, 0)
        top += len(caption)


def _caption(names: Sequence[str], label: int, score: float, pen: Pen) -> np.ndarray:
    text = f"{_legible(names, label)} {score:.2f}"
    letter = _kept if text.isascii() and pen.font_size <= _LARGEST_KEPT_FONT else _lettered
    return letter(text, label, pen.font_size, pen.font_thickness, tuple(pen.font_color))


def _lettered(
    text: str, label: int, font_size: float, thickness: int, colour: tuple[float, ...]
) -> np.ndarray:
    """BGR pixels: the text on its class's colour."""
    return _shades(label, colour).take(lettering.render(text, font_size, thickness), axis=0)


_kept = lru_cache(maxsize=1024)(_lettered)  # A job draws the same few over and over.


@lru_cache(maxsize=1024)
def _shades(label: int, colour: tuple[float, ...]) -> np.ndarray:
    return np.linspace(_colour(label), colour, 256).round().astype(np.uint8)


@lru_cache(maxsize=1024)
def _colour(label: int) -> Colour:
    """A colour for each class, dark enough for white text."""
    hue = (0.6 + label * _GOLDEN_TURN) % 1
    brightness = 0.62 if 0.1 < hue < 0.53 else 0.9  # Yellow to cyan look lighter.
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.9, brightness)[::-1])


def _legible(names: Sequence[str], label: int) -> str:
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


def _put_caption(canvas: np.ndarray, caption: np.ndarray, left: int, top: int) -> None:
    """Above the box where there is room, and moved as needed to stay inside the image."""
    height, width = canvas.shape[:2]
    if left >= width or top >= height:
        return
    top = max(min(top - len(caption) if top >= len(caption) else top, height - len(caption)), 0)
    _paste(canvas, caption, top, max(min(left, width - caption.shape[1]), 0))


def _paste(canvas: np.ndarray, caption: np.ndarray, top: int, left: int) -> None:
    area = canvas[top : top + len(caption), left : left + caption.shape[1]]
    area[:] = caption[: area.shape[0], : area.shape[1]]


def _tint(canvas: np.ndarray, mask: Any, corners: np.ndarray, colour: Colour) -> None:
    """Blend a mask, stretched over its box, into the part of the box that is in the image."""
    inside = np.reshape(mask.data, mask.shape) != 0
    start, stop = corners.min(axis=0)[::-1], corners.max(axis=0)[::-1]
    first, last = np.clip([start, stop], 0, canvas.shape[:2])
    if inside.size == 0 or (first >= last).any():
        return
    rows, columns = (
        (np.arange(first[axis], last[axis]) - start[axis]) * side // (stop[axis] - start[axis])
        for axis, side in enumerate(inside.shape)
    )
    area = canvas[first[0] : last[0], first[1] : last[1]]
    covered = inside[np.ix_(rows, columns)]
    area[covered] = area[covered] // 2 + np.array(colour, np.uint8) // 2
