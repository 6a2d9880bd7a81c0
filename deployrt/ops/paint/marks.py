"""What is painted for one finding."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Colour = tuple[int, ...]  # Blue, green and red.


class Ink(NamedTuple):
    """A piece of a tag's text."""

    pixels: np.ndarray  # uint8 [H, W]: how much ink each gets.
    packed: bytes  # paint.cpp's Ink, which points at them.

    @classmethod
    def of(cls, pixels: np.ndarray) -> Ink:
        pixels = np.ascontiguousarray(pixels, np.uint8)
        return cls(pixels, struct.pack("Pii", pixels.ctypes.data, *pixels.shape))


# A box (x1, y1, x2, y2), its colour, and the pieces of its tag from left to right, if it has one.
Mark = tuple[Sequence[float], Colour, Sequence[Ink]]
