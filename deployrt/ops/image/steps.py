"""All preprocessing steps. Those of PaddleDetection keep its names, defaults and numbers.

Sizes are (height, width), and colours are RGB.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from deployrt.errors import InputError, OptionError
from deployrt.ops.image import values
from deployrt.ops.image.base import Bounds, Step, framed
from deployrt.ops.image.crops import CenterCrop, ResizeImage, SquareResize
from deployrt.ops.image.plan import Geometry, Size, Triple
from deployrt.ops.image.ratios import LimitLong, PadToAspect, ResizeBySides, ResizeToFit
from deployrt.ops.image.resizes import (
    Letterbox,
    LetterBoxResize,
    Resize,
    ResizeMult32,
    ShortestEdgeResize,
)
from deployrt.ops.image.warps import TopDownAffine, View, Warping


@dataclass(frozen=True)
class SwapColours(Step):
    """From RGB to BGR, or back. The means and fills of later steps are in the new order."""

    swaps_colours = True

    def apply(self, image: np.ndarray) -> np.ndarray:
        return image[..., ::-1]


@dataclass(frozen=True)
class ToFloat(Step):
    """Make the pixels float32, so that a later resize does not round them."""

    def apply(self, image: np.ndarray) -> np.ndarray:
        return image.astype(np.float32)


@dataclass(frozen=True)
class WarpAffine(Warping):
    """CenterNet's: back to BGR, then centred on black. The model's graph undoes the warp."""

    keep_res: bool = False
    pad: int = 31
    input_h: int = 512
    input_w: int = 512
    swaps_colours = True

    def __post_init__(self) -> None:
        self._store(
            keep_res=values.flag("keep_res", self.keep_res),
            pad=values.whole("pad", self.pad, 0),
            input_h=values.whole("input_h", self.input_h),
            input_w=values.whole("input_w", self.input_w),
        )

    def view(self, height: int, width: int) -> View:
        canvas = self._canvas(height, width)
        if self.keep_res:
            return View(canvas, (height // 2, width // 2), 1.0)
        return View(canvas, (height / 2, width / 2), canvas[1] / max(height, width))

    def bound(self, before: Bounds) -> Bounds:
        if not self.keep_res:
            return (self._canvas(1, 1),) * 2
        # Setting the bits of ``pad`` adds at most ``pad``.
        return before and (before[0], (before[1][0] + self.pad + 1, before[1][1] + self.pad + 1))

    def apply(self, image: np.ndarray) -> np.ndarray:
        return self.resize(image)[..., ::-1]

    def _canvas(self, height: int, width: int) -> Size:
        if self.keep_res:
            return (height | self.pad) + 1, (width | self.pad) + 1
        return self.input_h, self.input_w


@dataclass(frozen=True)
class NormalizeImage(Step):
    """Divide by 255 if ``is_scale``; then, unless ``norm_type`` is "none", standardise."""

    mean: Triple = (0.0, 0.0, 0.0)
    std: Triple = (1.0, 1.0, 1.0)
    is_scale: bool = True
    norm_type: str = "mean_std"

    def __post_init__(self) -> None:
        self._store(
            mean=values.triple("mean", self.mean),
            std=values.triple("std", self.std),
            is_scale=values.flag("is_scale", self.is_scale),
            norm_type=values.choice("norm_type", self.norm_type, ("mean_std", "none")),
        )
        if self.norm_type == "mean_std" and min(map(abs, self.std)) < 1 / values.MAX_MAGNITUDE:
            raise OptionError(f"std must not be zero or nearly so, but is {self.std}")

    def apply(self, image: np.ndarray) -> np.ndarray:
        image = image.astype(np.float32)
        if self.is_scale:
            image *= np.float32(1 / 255)
        if self.norm_type == "mean_std":
            image -= np.array(self.mean)
            image /= np.array(self.std)
        return image


@dataclass(frozen=True)
class Permute(Step):
    """Lay the tensor out as CHW. It takes effect last, wherever it stands among the steps."""


@dataclass(frozen=True)
class Pad(Step):
    """Place the image at the top left of a canvas of ``size``."""

    size: Size
    fill_value: Triple = (114.0, 114.0, 114.0)

    def __post_init__(self) -> None:
        self._store(
            size=values.size("size", self.size),
            fill_value=values.triple("fill_value", self.fill_value),
        )

    def place(self, before: Geometry) -> Geometry:
        if before.canvas[0] > self.size[0] or before.canvas[1] > self.size[1]:
            raise InputError(
                f"The image reaches the Pad step at {before.canvas} (height, width), which does "
                f"not fit its size of {self.size}. Resize it to fit, or enlarge the Pad step."
            )
        return before._replace(padded=self.size, canvas=self.size)

    def bound(self, before: Bounds) -> Bounds:
        return self.size, self.size

    def apply(self, image: np.ndarray) -> np.ndarray:
        return framed(image.astype(np.float32), (0, 0), self.size, self.fill_value)


@dataclass(frozen=True)
class PadStride(Step):
    """Add zeros below and to the right, up to a multiple of ``stride`` if that is positive."""

    stride: int = 0

    def __post_init__(self) -> None:
        self._store(stride=values.whole("stride", self.stride, -values.MAX_SIDE))

    def place(self, before: Geometry) -> Geometry:
        return before._replace(canvas=self._canvas(*before.canvas))

    def bound(self, before: Bounds) -> Bounds:
        return before and (self._canvas(*before[0]), self._canvas(*before[1]))

    def apply(self, image: np.ndarray) -> np.ndarray:
        if self.stride <= 0:
            return image
        return framed(image.astype(np.float32), (0, 0), self._canvas(*image.shape[:2]), 0)

    def _canvas(self, height: int, width: int) -> Size:
        stride = max(self.stride, 1)
        return height + -height % stride, width + -width % stride


STEPS: dict[str, type[Step]] = {
    step.__name__: step
    for step in (
        Resize,
        ResizeMult32,
        ShortestEdgeResize,
        Letterbox,
        LetterBoxResize,
        ResizeImage,
        SquareResize,
        CenterCrop,
        ResizeToFit,
        ResizeBySides,
        LimitLong,
        WarpAffine,
        TopDownAffine,
        SwapColours,
        ToFloat,
        NormalizeImage,
        Permute,
        Pad,
        PadStride,
        PadToAspect,
    )
}
