"""Boxes as JSON, with no Python object for each number. Those would set the pace of a job."""

from __future__ import annotations

import ctypes
import functools
import json
from array import array
from typing import NamedTuple

import numpy as np

from deployrt.ops.native import function

_ROW_BYTES = 200  # At most, for a row and its class's count, but for their names.
_LONGEST_NAME = 500  # Every row gets room for it.
_NAMELESS = ("",) * 256
_TYPES = np.float32, np.float32, np.int32


class _Names(NamedTuple):
    text: bytes
    spans: bytes
    longest: int


def box_text(
    boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, names: tuple[str, ...]
) -> str | None:
    """The members of ``box_dict``'s tidy form, or None where a number or a name is unusual."""
    names = names or _NAMELESS
    write, table, count = (
        function("box_text", "pppippip", keeps_gil=True),
        _table(names),
        len(scores),
    )
    if write is None or table is None or (boxes.dtype, scores.dtype, labels.dtype) != _TYPES:
        return None
    if boxes.size != 4 * count or labels.size != count:
        return None
    out = bytearray((count + 1) * (_ROW_BYTES + 2 * table.longest))
    rows = boxes.tobytes(), scores.tobytes(), labels.tobytes(), count
    start = ctypes.byref(ctypes.c_char.from_buffer(out))
    size = write(*rows, table.text, table.spans, len(names), start)
    return out[:size].decode() if size else None


@functools.lru_cache(maxsize=8)
def _table(names: tuple[str, ...]) -> _Names | None:
    quoted = [json.dumps(str(name) or str(label)) for label, name in enumerate(names)]
    text, spans = "", {}
    for name in dict.fromkeys(quoted):
        spans[name] = len(text), len(text) + len(name)
        text += name
    longest = max(map(len, quoted))
    if longest > _LONGEST_NAME or "\\ud" in text:  # A lone surrogate has to be spelled out.
        return None
    places = array("i", [place for name in quoted for place in spans[name]])
    return _Names(text.encode(), places.tobytes(), longest)
