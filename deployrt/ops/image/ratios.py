"""Steps that keep an image's proportions, each by one framework's rounding."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import cast

import numpy as np

from deployrt.errors import OptionError
from deployrt.ops.image import values
from deployrt.ops.image.base import (
    INTERPOLATIONS,
    Bounds,
    Resizing,
    Step,
    framed,
    scaled,
    stretched,
)
from deployrt.ops.image.plan import Geometry, Interpolation, Size, Triple


@dataclass(frozen=True)
class ResizeToFit(Resizing):
    """YOLOX's: scale to fit inside ``size``, and truncate the sides."""

    size: Size

    def __post_init__(self) -> None:
        self._store(size=values.size("size", self.size))

    @property
    def interpolation(self) -> Interpolation:
        return "linear"

    def fit(self, height: int, width: int) -> Geometry:
        ratio = min(self.size[0] / height, self.size[1] / width)
        resized = max(int(height * ratio), 1), max(int(width * ratio), 1)
        return stretched((height, width), resized)._replace(scale_factor=(ratio, ratio))

    def bound(self, before: Bounds) -> Bounds:
        return (1, 1), self.size


@dataclass(frozen=True)
class ResizeBySides(Resizing):
    """PaddleSeg's: scale as far as the ``short`` and ``long`` sides allow, round, and then round
    up to a ``multiple``. With ``whole_short``, a short side that ``long`` holds back is truncated
    first."""

    short: int | None = None
    long: int | None = None
    multiple: int = 1
    filter: str = "linear"
    whole_short: bool = False

    def __post_init__(self) -> None:
        if self.short is None and self.long is None:
            raise OptionError("Give the short side, the long side or both")
        self._store(
            short=None if self.short is None else values.whole("short", self.short),
            long=None if self.long is None else values.whole("long", self.long),
            multiple=values.whole("multiple", self.multiple),
            filter=values.choice("filter", self.filter, INTERPOLATIONS),
            whole_short=values.flag("whole_short", self.whole_short),
        )

    @property
    def interpolation(self) -> Interpolation:
        return cast(Interpolation, self.filter)

    def fit(self, height: int, width: int) -> Geometry:
        short, long = sorted((height, width))
        ratio = (self.short or math.inf) / short
        if self.long and self.long / long < ratio:
            ratio = self.long / long
            if self.whole_short and int(ratio * short):
                ratio = int(ratio * short) / short
        return stretched((height, width), (self._side(height * ratio), self._side(width * ratio)))

    def bound(self, before: Bounds) -> Bounds:
        return ((self._side(1),) * 2, (self._side(self.long),) * 2) if self.long else None

    def _side(self, exact: float) -> int:
        return -(-max(round(exact), 1) // self.multiple) * self.multiple


@dataclass(frozen=True)
class LimitLong(Resizing):
    """PaddleSeg's: scale only an image whose long side lies outside the limits."""

    max_long: int | None = None
    min_long: int = 1

    def __post_init__(self) -> None:
        self._store(min_long=values.whole("min_long", self.min_long))
        if self.max_long is not None:
            self._store(max_long=values.whole("max_long", self.max_long, self.min_long))

    @property
    def interpolation(self) -> Interpolation:
        return "linear"

    def fit(self, height: int, width: int) -> Geometry:
        long = max(height, width)
        ratio = min(max(long, self.min_long), self.max_long or math.inf) / long
        return stretched((height, width), scaled((height, width), ratio).resized)

    def bound(self, before: Bounds) -> Bounds:
        return ((1, 1), (self.max_long, self.max_long)) if self.max_long else None


@dataclass(frozen=True)
class PadToAspect(Step):
    """Add ``fill_value`` below or to the right, until width over height is ``aspect_ratio``."""

    aspect_ratio: float = 1.0
    fill_value: Triple = (127.5, 127.5, 127.5)

    def __post_init__(self) -> None:
        self._store(
            aspect_ratio=values.triple("aspect_ratio", self.aspect_ratio, 0.01, 100)[0],
            fill_value=values.triple("fill_value", self.fill_value),
        )

    def place(self, before: Geometry) -> Geometry:
        canvas = self._canvas(*before.canvas)
        return before._replace(padded=canvas, canvas=canvas)

    def bound(self, before: Bounds) -> Bounds:
        return None

    def apply(self, image: np.ndarray) -> np.ndarray:
        canvas = self._canvas(*image.shape[:2])
        return framed(image.astype(np.float32), (0, 0), canvas, self.fill_value)

    def _canvas(self, height: int, width: int) -> Size:
        ratio = self.aspect_ratio
        return max(height, int(width / ratio)), max(width, int(height * ratio))
