"""Which part of a network's output shows the image."""

from __future__ import annotations

import math
import struct
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from deployrt.errors import OptionError
from deployrt.ops.image.plan import Geometry, Size

AXIS = struct.Struct("2d 4i")
_MARGIN = 1e-7


class Axis(NamedTuple):
    """As in axis.cu."""

    origin: float
    step: float
    first: int
    last: int
    size: int
    cells: int

    def taps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each pixel, the cells before and after its centre, and the weight of the latter."""
        centres = (np.arange(self.size) + 0.5) * self.step - 0.5 + self.origin
        weights, whole = np.modf(centres.clip(self.first, self.last))
        before = whole.astype(np.intp)
        return before, np.minimum(before + 1, self.last), weights.astype(np.float32)

    def nearest(self) -> np.ndarray:
        cells = (np.arange(self.size) * self.step + self.origin + _MARGIN).astype(np.intp)
        return np.minimum(cells, self.last)


class Window(NamedTuple):
    rows: Axis
    columns: Axis

    @property
    def size(self) -> Size:
        return self.rows.size, self.columns.size

    def pack(self) -> bytes:
        return AXIS.pack(*self.rows) + AXIS.pack(*self.columns)


@lru_cache(maxsize=256)
def window_of(size: Size, geometry: Geometry, cells: Size) -> Window:
    """For an image of ``size``, and an output of ``cells`` that covers the network's input."""
    axes = []
    for axis in (0, 1):
        start, share = geometry.content[axis]
        zoom, resized = cells[axis] / geometry.canvas[axis], geometry.resized[axis]
        origin, extent = (geometry.offset[axis] + start * resized) * zoom, share * resized * zoom
        if origin < 0 or origin + extent > cells[axis] + _MARGIN:
            raise OptionError("The preprocessing crops the image, so not all of it can be labelled")
        first = int(origin + _MARGIN)
        last = max(math.ceil(origin + extent - _MARGIN) - 1, first)
        axes.append(Axis(origin, extent / size[axis], first, last, size[axis], cells[axis]))
    return Window(*axes)
