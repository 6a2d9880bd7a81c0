"""Reading a small file with one handover of the GIL."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable

import numpy as np

from deployrt.ops.native import library

_ROOM = 1 << 20  # A larger photo takes so long to decode that handovers do not count.


def small_file(path: str) -> memoryview | None:
    """None for what should be opened in the usual way: a large file, a pipe, or any fault."""
    if (read := _declared()) is None or "\0" in path:
        return None
    buffer = np.empty(_ROOM, np.uint8).data
    size = read(os.fsencode(path), ctypes.byref(ctypes.c_char.from_buffer(buffer)), _ROOM)
    return buffer[:size] if size else None


@functools.cache
def _declared() -> Callable[..., int] | None:
    if (native := library()) is None:
        return None
    read = native.deployrt_read_file
    read.argtypes = (ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t)
    read.restype = ctypes.c_size_t
    return read
