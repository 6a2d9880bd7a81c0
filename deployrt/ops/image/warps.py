"""Steps that zoom about a point and sample bilinearly, with black beyond the image's edge.

Their pixels are those of warpAffine up to OpenCV 4.11, which Paddle's models were trained on. Later
versions no longer round the positions, and that moves joints.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from deployrt.errors import InputError
from deployrt.ops.image import values
from deployrt.ops.image.base import Bounds, Resizing, stretched
from deployrt.ops.image.plan import Geometry, Interpolation, Size

_MAX_SIDE = 2**15 - 2  # Positions are int16.


class View(NamedTuple):
    """The image's point ``centre`` (y, x) lands in the middle of the canvas."""

    canvas: Size
    centre: tuple[float, float]
    zoom: float


class Warping(Resizing):
    """The canvas counts as the resized image, and ``origin`` says what part of the source it is."""

    @property
    def interpolation(self) -> Interpolation:
        return "warp"

    def view(self, height: int, width: int) -> View:
        raise NotImplementedError

    def fit(self, height: int, width: int) -> Geometry:
        canvas, (y, x), zoom = self.view(height, width)
        if max(height, width, *canvas) > _MAX_SIDE:
            raise InputError(
                f"A {height} x {width} image is past {_MAX_SIDE:,} a side, the limit of a warp"
            )
        return stretched((height, width), canvas)._replace(
            step=(1 / zoom, 1 / zoom),
            origin=(y - canvas[0] / 2 / zoom, x - canvas[1] / 2 / zoom),
        )

    def place(self, before: Geometry) -> Geometry:
        geometry = self.fit(*before.canvas)
        return geometry._replace(im_shape=before.im_shape, scale_factor=before.scale_factor)

    def resize(self, image: np.ndarray) -> np.ndarray:
        geometry = self.fit(*image.shape[:2])
        positions = _positions(geometry.canvas, geometry.step[0], geometry.origin)
        return cv2.remap(image, *positions, cv2.INTER_LINEAR)


@lru_cache(maxsize=4)
def _positions(
    canvas: Size, step: float, origin: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Whole pixels and their fractions, for remap. Making them takes longer than using them."""
    (height, width), (top, left) = canvas, origin
    # In 1/1024 of a pixel, and then in 1/32.
    rows = (np.rint((np.arange(height) * step + top) * 1024).astype(int) + 16) >> 5
    columns = (np.rint(np.arange(width) * step * 1024).astype(int) + round(left * 1024) + 16) >> 5
    whole = np.empty((height, width, 2), np.int16)
    whole[..., 0] = (columns >> 5).clip(-2, _MAX_SIDE)
    whole[..., 1] = (rows[:, None] >> 5).clip(-2, _MAX_SIDE)
    parts = (rows[:, None] % 32 * 32).astype(np.uint16) + (columns % 32).astype(np.uint16)
    return whole, parts


@dataclass(frozen=True)
class TopDownAffine(Warping):
    """PP-TinyPose's: the image's width fills ``size``, so a tall image is cut."""

    size: Size

    def __post_init__(self) -> None:
        self._store(size=values.size("size", self.size))

    def view(self, height: int, width: int) -> View:
        return View(self.size, (height / 2, width / 2), self.size[1] / width)

    def bound(self, before: Bounds) -> Bounds:
        return self.size, self.size
