"""Steps that keep an image's proportions, each by one framework's rounding."""

from __future__ import annotations

from dataclasses import dataclass

from deployrt.ops.image import values
from deployrt.ops.image.base import Bounds, Resizing, stretched
from deployrt.ops.image.plan import Geometry, Interpolation, Size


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
