"""Drawing label maps: our way, and with FastDeploy's arguments."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from deployrt.errors import InputError
from deployrt.media.images import to_bgr
from deployrt.ops.image import values
from deployrt.results.drawing import Pen, canvas_of, class_colour, draw_list
from deployrt.results.names import class_name
from deployrt.results.segmentation import SegmentationResult

_MOST_LISTED = 12
_LEAST_SHARE = 0.005  # Less would be listed as 0.00.


def draw_label_map(image: Any, result: SegmentationResult, tags: bool) -> np.ndarray:
    """A class named "background" keeps the image's colours."""
    canvas, labels = _checked(image, result)
    areas = {
        label: pixels
        for label, pixels in result.areas().items()
        if class_name(result.names, label).lower() != "background"
    }
    paint, tinted = _painted(labels, {label: class_colour(label) for label in areas})
    cv2.copyTo(cv2.addWeighted(canvas, 0.5, paint, 0.5, 0), tinted, canvas)
    pen = Pen.suiting(canvas)
    edges = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((pen.line_size + 1,) * 2))
    cv2.copyTo(paint, tinted & (edges > 0), canvas)
    if tags:
        listed = [one for one in areas if areas[one] > _LEAST_SHARE * labels.size][:_MOST_LISTED]
        shares = np.array([areas[label] / labels.size for label in listed])
        draw_list(canvas, shares, np.array(listed), result.names, pen)
    return canvas


def vis_segmentation(
    im_data: Any, seg_result: SegmentationResult, weight: float = 0.5
) -> np.ndarray:
    """A BGR copy of the image, blended with PASCAL VOC's colours. Class 0 stays as it is."""
    canvas, labels = _checked(im_data, seg_result)
    weight = values.triple("weight", weight, 0, 1)[0]
    colours = {label: _voc_colour(label) for label in seg_result.areas() if label}
    paint, tinted = _painted(labels, colours)
    return cv2.copyTo(cv2.addWeighted(canvas, 1 - weight, paint, weight, 0), tinted, canvas)


def swap_background(
    im_data: Any,
    background: Any,
    result: SegmentationResult,
    remove_small_connected_area: bool = False,
    background_label: int = 0,
) -> np.ndarray:
    """A BGR copy of the image with ``background``, stretched, wherever the map has that label.

    ``remove_small_connected_area`` is for matting: as in FastDeploy, it does nothing here.
    """
    canvas, labels = _checked(im_data, result)
    stretched = cv2.resize(to_bgr(background), labels.shape[::-1])
    return cv2.copyTo(stretched, (labels == background_label).view(np.uint8), canvas)


def swap_background_segmentation(
    im_data: Any, background: Any, background_label: int, result: SegmentationResult
) -> np.ndarray:
    """FastDeploy's older form of ``swap_background``."""
    return swap_background(im_data, background, result, background_label=background_label)


def _checked(image: Any, result: SegmentationResult) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(result, SegmentationResult):
        raise InputError(f"Expected one SegmentationResult to draw, not {type(result).__name__}")
    canvas, labels = canvas_of(image), result.label_map_array
    if canvas.shape[:2] != labels.shape:
        raise InputError(
            f"The label map is {list(labels.shape)} (height, width), but the image is "
            f"{list(canvas.shape[:2])}. Draw it on the image that it came from."
        )
    return canvas, labels


def _painted(
    labels: np.ndarray, colours: Mapping[int, Sequence[int]]
) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's colour, and whether it has one."""
    table = np.zeros((np.iinfo(labels.dtype).max + 1, 4), np.uint8)
    for label, colour in colours.items():
        table[label] = (*colour, 1)
    pixels = table.view(np.uint32).ravel().take(labels).view(np.uint8).reshape(*labels.shape, 4)
    return cv2.cvtColor(pixels, cv2.COLOR_BGRA2BGR), cv2.extractChannel(pixels, 3)


def _voc_colour(label: int) -> list[int]:
    """The id's bits are dealt to the three channels in turn, from their highest bit down."""
    return [
        sum((label >> (3 * place + channel) & 1) << (7 - place) for place in range(6))
        for channel in range(3)
    ]
