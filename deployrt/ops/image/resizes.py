"""The preprocessing steps that resize. Sizes are (height, width), and colours are RGB."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from deployrt.ops.image import values
from deployrt.ops.image.base import (
    INTERPOLATIONS,
    Bordered,
    Bounds,
    Resizing,
    centred,
    resized_by_pillow,
    scaled,
    stretched,
)
from deployrt.ops.image.plan import Geometry, Interpolation, Size, Triple


@dataclass(frozen=True)
class Resize(Resizing):
    """Stretch to ``target_size``, or fit the short and long sides to its smaller and larger."""

    target_size: Size
    keep_ratio: bool = True
    interp: int = cv2.INTER_LINEAR

    def __post_init__(self) -> None:
        self._store(
            target_size=values.size("target_size", self.target_size),
            keep_ratio=values.flag("keep_ratio", self.keep_ratio),
            interp=values.whole("interp", self.interp, 0, len(INTERPOLATIONS) - 1),
        )

    @property
    def interpolation(self) -> Interpolation:
        return INTERPOLATIONS[self.interp]

    def fit(self, height: int, width: int) -> Geometry:
        if not self.keep_ratio:
            return stretched((height, width), self.target_size)
        short, long = sorted((height, width))
        ratio = min(self.target_size) / short
        if round(ratio * long) > max(self.target_size):
            ratio = max(self.target_size) / long
        geometry = scaled((height, width), ratio)
        if geometry.resized == (height, width):  # OpenCV then copies, whatever the factor.
            return geometry
        return geometry._replace(step=(1 / geometry.scale_factor[0], 1 / geometry.scale_factor[1]))

    def resize(self, image: np.ndarray) -> np.ndarray:
        # Given factors, OpenCV samples by them, not by the ratio of the rounded sizes.
        geometry = self.fit(*image.shape[:2])
        if geometry.resized == image.shape[:2]:
            return image
        down, across = geometry.scale_factor
        return cv2.resize(image, None, fx=across, fy=down, interpolation=self.interp)

    def bound(self, before: Bounds) -> Bounds:
        longest = max(self.target_size)
        return ((1, 1), (longest, longest)) if self.keep_ratio else (self.target_size,) * 2


@dataclass(frozen=True)
class ResizeMult32(Resizing):
    """Scale the short ("min") or long side to a length, then round both to a multiple of 32."""

    limit_side_len: int
    limit_type: str
    interp: int = cv2.INTER_LINEAR

    def __post_init__(self) -> None:
        self._store(
            limit_side_len=values.whole("limit_side_len", self.limit_side_len),
            limit_type=values.choice("limit_type", self.limit_type, ("min", "max", "resize_long")),
            interp=values.whole("interp", self.interp, 0, len(INTERPOLATIONS) - 1),
        )

    @property
    def interpolation(self) -> Interpolation:
        return INTERPOLATIONS[self.interp]

    def fit(self, height: int, width: int) -> Geometry:
        short, long = sorted((height, width))
        ratio = self.limit_side_len / (short if self.limit_type == "min" else long)
        ratio = min(ratio, values.MAX_SIDE / long)  # Or a thin strip would grow to gigabytes.
        resized = self._rounded(height * ratio), self._rounded(width * ratio)
        return stretched((height, width), resized)

    def bound(self, before: Bounds) -> Bounds:
        longest = self._rounded(self.limit_side_len)
        return None if self.limit_type == "min" else ((32, 32), (longest, longest))

    @staticmethod
    def _rounded(side: float) -> int:
        return max(round(int(side) / 32), 1) * 32


@dataclass(frozen=True)
class ShortestEdgeResize(Resizing):
    """DETR's: the short side becomes ``shortest``, unless the long would then pass ``longest``."""

    shortest: int
    longest: int

    def __post_init__(self) -> None:
        self._store(
            shortest=values.whole("shortest", self.shortest),
            longest=values.whole("longest", self.longest),
        )

    @property
    def interpolation(self) -> Interpolation:
        return "pillow_linear"

    def fit(self, height: int, width: int) -> Geometry:
        short, long = sorted((height, width))
        exact: float = self.shortest
        if long / short * self.shortest > self.longest:
            exact = self.longest * short / long
        new_short = max(round(exact), 1)
        new_long = long if new_short == short else int(exact * long / short)
        if short == long:
            new_long = new_short
        new_long = max(min(new_long, self.longest), 1)
        resized = (new_long, new_short) if width < height else (new_short, new_long)
        return stretched((height, width), resized)

    def resize(self, image: np.ndarray) -> np.ndarray:
        return resized_by_pillow(image, self.fit(*image.shape[:2]).resized, "linear")

    def bound(self, before: Bounds) -> Bounds:
        return (1, 1), (self.longest, self.longest)


@dataclass(frozen=True)
class Letterbox(Bordered):
    """YOLOv5's and YOLOv8's: fit inside ``size`` and centre. ``mini_pad`` drops whole strides of
    the border."""

    size: Size
    fill: Triple = (114.0, 114.0, 114.0)
    scale_up: bool = True
    mini_pad: bool = False
    stride: int = 32

    def __post_init__(self) -> None:
        self._store(
            size=values.size("size", self.size),
            fill=values.triple("fill", self.fill, 0, 255),
            scale_up=values.flag("scale_up", self.scale_up),
            mini_pad=values.flag("mini_pad", self.mini_pad),
            stride=values.whole("stride", self.stride),
        )

    @property
    def interpolation(self) -> Interpolation:
        return "linear"

    def fit(self, height: int, width: int) -> Geometry:
        ratio = min(self.size[0] / height, self.size[1] / width)
        geometry = scaled((height, width), ratio if self.scale_up else min(ratio, 1.0))
        return centred(geometry, self._canvas(geometry.resized))

    def bound(self, before: Bounds) -> Bounds:
        return self._canvas((1, 1)), self.size

    def _canvas(self, resized: Size) -> Size:
        if not self.mini_pad:
            return self.size
        (height, width), (most_height, most_width) = resized, self.size
        stride = self.stride
        return height + (most_height - height) % stride, width + (most_width - width) % stride


@dataclass(frozen=True)
class LetterBoxResize(Bordered):
    """PaddleDetection's: fit inside ``target_size`` by area interpolation, and centre on grey."""

    target_size: Size
    fill = (127.5, 127.5, 127.5)

    def __post_init__(self) -> None:
        self._store(target_size=values.size("target_size", self.target_size))

    @property
    def interpolation(self) -> Interpolation:
        return "area"

    def fit(self, height: int, width: int) -> Geometry:
        ratio = min(self.target_size[0] / height, self.target_size[1] / width)
        return centred(scaled((height, width), ratio), self.target_size)

    def bound(self, before: Bounds) -> Bounds:
        return self.target_size, self.target_size
