"""Steps that zoom about a point and sample bilinearly, with black beyond the image's edge."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from deployrt.ops.image import values
from deployrt.ops.image.base import Bounds, Resizing, stretched
from deployrt.ops.image.plan import Geometry, Interpolation, Size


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
        return stretched((height, width), canvas)._replace(
            step=(1 / zoom, 1 / zoom),
            origin=(y - canvas[0] / 2 / zoom, x - canvas[1] / 2 / zoom),
        )

    def place(self, before: Geometry) -> Geometry:
        geometry = self.fit(*before.canvas)
        return geometry._replace(im_shape=before.im_shape, scale_factor=before.scale_factor)

    def resize(self, image: np.ndarray) -> np.ndarray:
        (height, width), (y, x), zoom = self.view(*image.shape[:2])
        matrix = np.array([[zoom, 0, width / 2 - zoom * x], [0, zoom, height / 2 - zoom * y]])
        return cv2.warpAffine(image, matrix, (width, height), flags=cv2.INTER_LINEAR)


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
