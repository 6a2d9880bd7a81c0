"""Reading and writing small files with few handovers of the GIL."""

from __future__ import annotations

import ctypes
import os

import numpy as np

from deployrt.ops.native import function

_ROOM = 1 << 20  # A larger photo takes so long to decode that handovers do not count.


def small_file(path: str) -> memoryview | None:
    """None for what should be opened in the usual way: a large file, a pipe, or any fault."""
    if (read := function("read_file", "ppn")) is None or "\0" in path:
        return None
    buffer = np.empty(_ROOM, np.uint8).data
    size = read(os.fsencode(path), ctypes.byref(ctypes.c_char.from_buffer(buffer)), _ROOM)
    return buffer[:size] if size else None


def write_new_file(path: str, content: bytes) -> None:
    """Missing folders are made."""
    write = function("write_file", "ppn")
    if write is None or "\0" in path or not write(os.fsencode(path), content, len(content)):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "xb") as file:
            file.write(content)


def replace_file(source: str, target: str) -> None:
    """It keeps the GIL, since one thread renames all of a job's files, and getting the GIL back
    takes that ten times as long."""
    rename = function("rename_file", "pp", keeps_gil=True)
    if rename is None or "\0" in target or not rename(os.fsencode(source), os.fsencode(target)):
        os.replace(source, target)
