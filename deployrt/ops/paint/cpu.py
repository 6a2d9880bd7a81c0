"""Painting with one call of the C++ kernel. A call for each box would hand over the GIL as often,
and that sets the pace of a job that draws on many threads."""

from __future__ import annotations

import struct
from collections.abc import Sequence

import numpy as np

from deployrt.ops.native import function
from deployrt.ops.paint import reference
from deployrt.ops.paint.marks import Colour, Mark

_MARK = struct.Struct("4d4B4x")
_RECT_BYTES = 16


def paint(canvas: np.ndarray, marks: Sequence[Mark], line: int, text_colour: Colour) -> None:
    """Draw on BGR pixels. Earlier marks lie on top, and have the first choice of a place for their
    tag. A tag that would cover another wherever it went is left out. A ``line`` of 0 draws none."""
    native = function("paint", "piipipipp")
    if native is None or not canvas.flags.carray:
        reference.paint(canvas, marks, line, text_colour)
        return
    packed = b"".join([_MARK.pack(*box, *colour, len(tag)) for box, colour, tag in marks])
    inks = b"".join([ink.packed for mark in marks for ink in mark[2]])
    taken = np.empty(len(marks) * _RECT_BYTES, np.uint8)
    sizes = canvas.ctypes.data, *canvas.shape[:2]
    native(*sizes, packed, len(marks), inks, line, bytes(text_colour), taken.ctypes.data)
