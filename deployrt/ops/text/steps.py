"""The sizes at which pages and lines go into their networks."""

from __future__ import annotations

import math
from dataclasses import dataclass

from deployrt.ops.image import values
from deployrt.ops.image.base import Bounds, Resizing, stretched
from deployrt.ops.image.plan import Geometry, Interpolation, Size
from deployrt.ops.image.steps import PadStride

_STRIDE = 32
MOST_PAGE_SIDE = 8192


@dataclass(frozen=True)
class ResizePage(Resizing):
    """Shrink the long side to ``max_side_len``, then round both sides to a multiple of 32."""

    max_side_len: int = 960
    halves_up: bool = False  # As FastDeploy rounds. PaddleOCR takes the even multiple.

    def __post_init__(self) -> None:
        longest = values.whole("max_side_len", self.max_side_len, _STRIDE, MOST_PAGE_SIDE)
        self._store(max_side_len=longest)

    @property
    def interpolation(self) -> Interpolation:
        return "linear"

    def fit(self, height: int, width: int) -> Geometry:
        ratio = min(1.0, self.max_side_len / max(height, width))
        resized = self._rounded(int(height * ratio)), self._rounded(int(width * ratio))
        return stretched((height, width), resized)

    def bound(self, before: Bounds) -> Bounds:
        longest = self._rounded(self.max_side_len)
        return (_STRIDE, _STRIDE), (longest, longest)

    def _rounded(self, side: int) -> int:
        strides = int(side / _STRIDE + 0.5) if self.halves_up else round(side / _STRIDE)
        return max(strides, 1) * _STRIDE


@dataclass(frozen=True)
class ResizeLine(Resizing):
    """Scale to ``height``. A line that would then pass ``max_width`` is squeezed."""

    height: int
    max_width: int

    def __post_init__(self) -> None:
        self._store(
            height=values.whole("height", self.height),
            max_width=values.whole("max_width", self.max_width),
        )

    @property
    def interpolation(self) -> Interpolation:
        return "linear"

    def fit(self, height: int, width: int) -> Geometry:
        wanted = math.ceil(self.height * (width / height))
        return stretched((height, width), (self.height, min(wanted, self.max_width)))

    def bound(self, before: Bounds) -> Bounds:
        return (self.height, 1), (self.height, self.max_width)


@dataclass(frozen=True)
class PadLine(PadStride):
    """Add zeros on the right, up to the first of ``widths`` that is wide enough."""

    stride: int = 1
    widths: tuple[int, ...] = ()

    def _canvas(self, height: int, width: int) -> Size:
        return height, next((one for one in self.widths if one >= width), width)
