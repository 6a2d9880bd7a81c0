"""An image on its way through a pipeline."""

from __future__ import annotations

from typing import Any, NamedTuple

from deployrt.ops.image.plan import Geometry, Size


class Picture(NamedTuple):
    """A checked image. Pictures may share a batch if their ``geometry.canvas`` is the same."""

    pixels: Any  # A BGR uint8 [H, W, 3] array. For the device pipeline also a DeviceArray or Yuv.
    size: Size  # Of the original, as the pixels may be resized already.
    geometry: Geometry
