"""The steps of classifiers: resize, and keep the centre. Sizes are (height, width)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np

from deployrt.errors import InputError, OptionError
from deployrt.ops.image import values
from deployrt.ops.image.base import (
    INTERPOLATIONS,
    PILLOW_FILTERS,
    Bounds,
    Resizing,
    Step,
    resized_by_pillow,
    stretched,
)
from deployrt.ops.image.plan import Geometry, Interpolation, Size

_PILLOW_INTERPOLATIONS: dict[str, Interpolation] = {
    "linear": "pillow_linear",
    "cubic": "pillow_cubic",
}


@dataclass(frozen=True)
class ResizeImage(Resizing):
    """Stretch to ``size``, or scale the short side to ``short``. Pillow's filters widen as they
    shrink an image, and OpenCV's do not."""

    size: Size | None = None
    short: int | None = None
    filter: str = "linear"
    pillow: bool = False
    truncate: bool = False  # The long side is rounded down, as by torchvision.

    def __post_init__(self) -> None:
        if (self.size is None) == (self.short is None):
            raise OptionError("Give either the size or the short side")
        pillow = values.flag("pillow", self.pillow)
        filters = tuple(PILLOW_FILTERS) if pillow else INTERPOLATIONS
        self._store(
            size=None if self.size is None else values.size("size", self.size),
            short=None if self.short is None else values.whole("short", self.short),
            filter=values.choice("filter", self.filter, filters),
            pillow=pillow,
            truncate=values.flag("truncate", self.truncate),
        )

    @property
    def interpolation(self) -> Interpolation:
        if not self.pillow:
            return cast(Interpolation, self.filter)
        return _PILLOW_INTERPOLATIONS.get(self.filter, "antialias")

    def fit(self, height: int, width: int) -> Geometry:
        if self.short is None:
            return stretched((height, width), cast(Size, self.size))
        short, long = sorted((height, width))
        scaled = self.short * long // short if self.truncate else round(long * (self.short / short))
        resized = (self.short, scaled) if height == short else (scaled, self.short)
        return stretched((height, width), resized)

    def resize(self, image: np.ndarray) -> np.ndarray:
        if not self.pillow:
            return super().resize(image)
        return resized_by_pillow(image, self.fit(*image.shape[:2]).resized, self.filter)

    def bound(self, before: Bounds) -> Bounds:
        return self.size and (self.size, self.size)


@dataclass(frozen=True)
class SquareResize(Resizing):
    """Stretch the largest square in the middle of the image to ``size``."""

    size: Size

    def __post_init__(self) -> None:
        self._store(size=values.size("size", self.size))

    @property
    def interpolation(self) -> Interpolation:
        return "part_linear"

    def fit(self, height: int, width: int) -> Geometry:
        side = min(height, width)
        corner = (height - side) // 2, (width - side) // 2
        return stretched((side, side), self.size)._replace(origin=corner)

    def resize(self, image: np.ndarray) -> np.ndarray:
        side = min(image.shape[:2])
        return cv2.resize(CenterCrop((side, side)).apply(image), self.size[::-1])

    def bound(self, before: Bounds) -> Bounds:
        return self.size, self.size


@dataclass(frozen=True)
class CenterCrop(Step):
    """Keep the middle. Half of an odd excess is rounded down, or with ``to_even`` as torchvision
    rounds it."""

    size: Size
    to_even: bool = False

    def __post_init__(self) -> None:
        self._store(
            size=values.size("size", self.size), to_even=values.flag("to_even", self.to_even)
        )

    def place(self, before: Geometry) -> Geometry:
        top, left = self._corner(before.canvas)
        offset = before.offset[0] - top, before.offset[1] - left
        return before._replace(offset=offset, padded=self.size, canvas=self.size)

    def bound(self, before: Bounds) -> Bounds:
        return self.size, self.size

    def apply(self, image: np.ndarray) -> np.ndarray:
        top, left = self._corner((image.shape[0], image.shape[1]))
        return image[top : top + self.size[0], left : left + self.size[1]]

    def _corner(self, whole: Size) -> Size:
        excess = [side - kept for side, kept in zip(whole, self.size, strict=True)]
        if min(excess) < 0:
            raise InputError(
                f"The image reaches the crop at {whole} (height, width), which is smaller than "
                f"its size of {self.size}. Resize it first."
            )
        top, left = (round(side / 2) if self.to_even else side // 2 for side in excess)
        return top, left
