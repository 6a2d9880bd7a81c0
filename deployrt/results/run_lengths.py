"""Masks in COCO's compressed run-length form, which pycocotools reads."""

from __future__ import annotations

from typing import Any

import numpy as np

_BITS = 5  # Of a number, in each character.
_MOST_CHARACTERS = 8
_GOES_ON, _FIRST_CHARACTER = 0x20, 48


def coco_rle(crop: np.ndarray, x: int, y: int, size: tuple[int, int]) -> dict[str, Any]:
    """For a crop that lies within an image of ``size``. The work grows with the crop alone."""
    height, width = size
    padded = np.zeros((crop.shape[1], crop.shape[0] + 2), bool)  # The runs go down the columns.
    padded[:, 1:-1] = crop.T
    columns, rows = np.nonzero(padded[:, 1:] != padded[:, :-1])
    changes = (columns + x) * height + rows + y
    # A run that ends at the bottom may go on at the top of the next column.
    joins = np.flatnonzero(changes[1:] == changes[:-1])
    changes = np.delete(changes, [joins, joins + 1])
    runs = np.diff(changes[changes < height * width], prepend=0, append=height * width)
    return {"size": [height, width], "counts": _text(runs)}


def _text(runs: np.ndarray) -> str:
    """From the fourth on, a run is given as its difference from the one before last. Each number
    takes as few characters as hold it with its sign, the lowest bits first."""
    numbers = runs.copy()
    numbers[3:] -= runs[1:-2]
    shifts = np.arange(_MOST_CHARACTERS) * _BITS
    digits = (numbers[:, None] >> shifts) & (_GOES_ON - 1)
    goes_on = (np.where(numbers < 0, ~numbers, numbers)[:, None] >> (shifts + _BITS - 1)) != 0
    used = np.column_stack([np.ones(len(numbers), bool), goes_on[:, :-1]])
    return (
        (digits + goes_on * _GOES_ON + _FIRST_CHARACTER)[used].astype(np.uint8).tobytes().decode()
    )
