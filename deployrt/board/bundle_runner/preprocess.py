"""From an image to the network's input: one resize, then one look-up for each colour."""

from typing import Any, Dict, NamedTuple, Tuple

import cv2
import numpy as np

from .cubic import resize_cubic
from .errors import BundleError
from .settings import Preprocessing

RESIZES = ("Resize", "Letterbox", "LetterBoxResize")

Size = Tuple[int, int]


class Placement(NamedTuple):
    """Where an image lies in the tensor. Pairs are (y, x)."""

    im_shape: Size
    scale_factor: Tuple[float, float]
    offset: Size


class Preprocessor:
    """Every call fills the same ``tensor``."""

    def __init__(self, settings: Preprocessing) -> None:
        self._settings = settings
        height, width = settings.canvas
        shape = (1, 3, height, width) if settings.channels_first else (1, height, width, 3)
        self.tensor = np.empty(shape, np.float32)
        self._planes = self.tensor[0] if settings.channels_first else np.rollaxis(self.tensor[0], 2)
        levels = np.repeat(np.arange(256, dtype=np.float32), 3).reshape(256, 3)
        for step in settings.normalize:
            if step["is_scale"]:
                levels *= np.float32(1 / 255)
            if step["norm_type"] == "mean_std":
                levels -= np.array(step["mean"])
                levels /= np.array(step["std"])
        self._levels = levels.T.copy()

    def run(self, image: np.ndarray) -> Placement:
        settings = self._settings
        place = _place(settings.resize, image.shape[0], image.shape[1])
        (top, left), (height, width) = place.offset, place.im_shape
        room = settings.padded if any(settings.padded) else settings.canvas
        if top + height > room[0] or left + width > room[1]:
            raise BundleError(f"The image resizes to {place.im_shape}, which does not fit {room}")
        colours = cv2.split(_resized(image, settings.resize, place))[::-1]
        for index, plane in enumerate(self._planes):
            if plane.shape != place.im_shape:
                plane[:] = settings.stride_fill[index]
                plane[: settings.padded[0], : settings.padded[1]] = settings.pad_fill[index]
            levels = cv2.LUT(colours[index], self._levels[index])
            plane[top : top + height, left : left + width] = levels
        return place


def _place(step: Dict[str, Any], height: int, width: int) -> Placement:
    rows, columns = step["size"] if step["type"] == "Letterbox" else step["target_size"]
    if step["type"] != "Resize":
        ratio = min(rows / height, columns / width)
        place = _scaled(height, width, ratio if step.get("scale_up", True) else min(ratio, 1.0))
        offset = (rows - place.im_shape[0]) // 2, (columns - place.im_shape[1]) // 2
        return place._replace(offset=offset)
    if not step["keep_ratio"]:
        return Placement((rows, columns), (rows / height, columns / width), (0, 0))
    ratio = min(rows, columns) / min(height, width)
    if round(ratio * max(height, width)) > max(rows, columns):
        ratio = max(rows, columns) / max(height, width)
    return _scaled(height, width, ratio)


def _scaled(height: int, width: int, ratio: float) -> Placement:
    """A side that would vanish keeps one pixel."""
    down, across = (ratio if round(side * ratio) else 1 / side for side in (height, width))
    return Placement((round(height * down), round(width * across)), (down, across), (0, 0))


def _resized(image: np.ndarray, step: Dict[str, Any], place: Placement) -> np.ndarray:
    if place.im_shape == image.shape[:2]:
        return image
    if step["type"] == "Resize":  # Given factors, OpenCV samples by them, as Paddle has it do.
        down, across = place.scale_factor
        if step["interp"] == cv2.INTER_CUBIC:
            return resize_cubic(image, place.im_shape, place.scale_factor)
        return cv2.resize(image, None, fx=across, fy=down, interpolation=step["interp"])
    method = cv2.INTER_LINEAR if step["type"] == "Letterbox" else cv2.INTER_AREA
    return cv2.resize(image, place.im_shape[::-1], interpolation=method)
