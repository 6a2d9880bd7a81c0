"""Drawing detections on a copy of an image."""

from __future__ import annotations

import colorsys
import os
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from deployrt.configs.labels import read_labels
from deployrt.errors import InputError
from deployrt.log import warn_once
from deployrt.media.images import to_bgr
from deployrt.ops.image import values
from deployrt.results import lettering
from deployrt.results.detection import DetectionResult, class_name

MAX_NAME_LENGTH = 48  # A longer class name is cut in the picture.
MAX_FONT_SIZE = 50.0

_GOLDEN_TURN = 0.381966  # Of the colour wheel; it keeps neighbouring ids far apart.
_FAR = 2**24  # Coordinates are clipped to this, which OpenCV can still draw.

Colour = tuple[int, ...]


def vis_detection(
    im_data: Any,
    det_result: DetectionResult,
    labels: Sequence[str] | str | os.PathLike[str] = (),
    score_threshold: float = 0.0,
    line_size: int = 1,
    font_size: float = 0.5,
    font_color: Sequence[int] = (255, 255, 255),
    font_thickness: int = 1,
) -> np.ndarray:
    """A BGR copy of the image, with the detections that score at least ``score_threshold``.

    ``labels`` is a list of class names or a file of them; without it the model's own are used.
    """
    if not isinstance(det_result, DetectionResult):
        raise InputError(f"Expected one DetectionResult to draw, not {type(det_result).__name__}")
    if isinstance(labels, str | os.PathLike):
        labels = read_labels(labels) if labels else ()
    names = labels if labels is not None and len(labels) else det_result.names
    line_size = values.whole("line_size", line_size)
    font_thickness = values.whole("font_thickness", font_thickness, most=255)
    font_size = values.triple("font_size", font_size, 0, MAX_FONT_SIZE)[0]
    text_colour = values.triple("font_color", font_color, 0, 255)

    canvas = np.array(to_bgr(im_data), order="C")
    shown = det_result.filter(min_score=score_threshold)
    shown = shown[np.argsort(shown.scores_array, kind="stable")]  # The best end up on top.
    captions = []
    for row, (label, score) in enumerate(zip(shown.label_ids, shown.scores, strict=True)):
        corners = _corners(shown, row)
        if corners is None:
            continue
        if shown.contain_masks and shown.masks:
            _tint(canvas, shown.masks[row], corners, _colour(label))
        cv2.polylines(canvas, [corners], True, _colour(label), line_size)
        captions.append((label, score, corners))
    for label, score, corners in captions if font_size else ():
        ink = lettering.render(f"{_legible(names, label)} {score:.2f}", font_size, font_thickness)
        _put_caption(canvas, ink, corners, _colour(label), text_colour)
    return canvas


def annotate(image: Any, result: DetectionResult, score_threshold: float = 0.0) -> np.ndarray:
    """Like ``vis_detection``, with lines and text that grow with the image."""
    image = to_bgr(image)
    height, width = image.shape[:2]
    zoom = max((height * width) ** 0.5 / 600, 1.0)
    return vis_detection(
        image,
        result,
        score_threshold=score_threshold,
        line_size=round(2 * zoom),
        font_size=0.5 * zoom,
        font_thickness=round(zoom),
    )


def _colour(label: int) -> Colour:
    """A colour for each class, dark enough for white text."""
    hue = (0.6 + label * _GOLDEN_TURN) % 1
    brightness = 0.62 if 0.1 < hue < 0.53 else 0.9  # Yellow to cyan look lighter.
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.9, brightness)[::-1])


def _corners(result: DetectionResult, row: int) -> np.ndarray | None:
    if result.rotated_boxes:
        points = np.reshape(result.rotated_boxes[row], (4, 2))
    else:
        x1, y1, x2, y2 = result.boxes[row]
        points = np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)])
    if not np.isfinite(points).all():
        return None
    return np.rint(points.clip(-_FAR, _FAR)).astype(np.int32)


def _legible(names: Sequence[str], label: int) -> str:
    name = "".join(c if c.isprintable() else " " for c in class_name(names, label))
    if len(name) > MAX_NAME_LENGTH:
        name = f"{name[: MAX_NAME_LENGTH - 3]}..."
    if lettering.can_draw(name):
        return name
    warn_once(
        "No font here can draw some class names, so their ids are drawn instead. Install a font "
        f"that has them, such as Noto Sans CJK, or set {lettering.FONT_VARIABLE} to a font file."
    )
    return f"class {label}"


def _put_caption(
    canvas: np.ndarray, ink: np.ndarray, corners: np.ndarray, paper: Colour, pen: Sequence[float]
) -> None:
    """Above the box where there is room, and moved as needed to stay inside the image."""
    height, width = canvas.shape[:2]
    left, top = corners.min(axis=0).tolist()
    if left >= width or top >= height or corners.max(axis=0).min() < 0:
        return
    top = max(min(top - len(ink) if top >= len(ink) else top, height - len(ink)), 0)
    left = max(min(left, width - ink.shape[1]), 0)
    area = canvas[top : top + len(ink), left : left + ink.shape[1]]
    shades = np.linspace(paper, pen, 256).round().astype(np.uint8)
    area[:] = shades[ink[: area.shape[0], : area.shape[1]]]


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
