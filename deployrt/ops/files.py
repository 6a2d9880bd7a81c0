"""Reading and writing small files with one handover of the GIL."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from deployrt.ops.native import function


def small_files(paths: Sequence[str], room: int) -> list[memoryview | None]:
    """As many as fit ``room`` bytes. None for what should be opened in the usual way: a large
    file, a pipe, or any fault."""
    read, names = function("read_files", "pnpnp"), os.fsencode("\0".join(paths))
    if read is None or names.count(0) != len(paths) - 1:
        return [None] * len(paths)
    buffer, ends = np.empty(room, np.uint8).data, (ctypes.c_size_t * len(paths))()
    read(names, len(paths), ctypes.byref(ctypes.c_char.from_buffer(buffer)), room, ends)
    return [buffer[start:end] or None for start, end in pairwise([0, *ends])]


def write_new_file(path: str, content: bytes) -> None:
    """Missing folders are made."""
    write = function("write_file", "ppn")
    if write is None or "\0" in path or not write(os.fsencode(path), content, len(content)):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "xb") as file:
            file.write(content)
