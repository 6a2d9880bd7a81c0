"""Checks on the values that preprocessing steps are given, by a file or by a user."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from reprlib import repr as shortened
from typing import Any

import numpy as np

from deployrt.errors import OptionError
from deployrt.ops.image.plan import Size, Triple

MAX_SIDE = 16_384  # Of any size or stride that a step names.
MAX_MAGNITUDE = 1e6  # Of a mean, standard deviation or fill.


def whole(name: str, value: Any, least: int = 1, most: int = MAX_SIDE) -> int:
    """An integer within bounds."""
    if not _is_number(value) or not least <= value <= most or value != int(value):
        raise _refusal(name, f"a whole number from {least} to {most}", value)
    return int(value)


def size(name: str, value: Any) -> Size:
    """Height and width. One number means a square."""
    height, width = _repeated(name, value, 2, "one number, or a height and a width")
    return whole(name, height), whole(name, width)


def triple(
    name: str, value: Any, least: float = -MAX_MAGNITUDE, most: float = MAX_MAGNITUDE
) -> Triple:
    """A number for each colour. One number stands for all three."""
    red, green, blue = items = _repeated(name, value, 3, "one number, or one for each colour")
    if not all(_is_number(item) and least <= item <= most for item in items):
        raise _refusal(name, f"numbers from {least:g} to {most:g}", value)
    return float(red), float(green), float(blue)


def flag(name: str, value: Any) -> bool:
    """True or false, or 1 or 0. Text is refused, since any text would count as true."""
    if not isinstance(value, Real | np.bool_) or value not in (0, 1):
        raise _refusal(name, "true or false", value)
    return bool(value)


def choice(name: str, value: Any, choices: Sequence[str]) -> str:
    """One of a few words."""
    if not isinstance(value, str) or value not in choices:
        raise _refusal(name, " or ".join(choices), value)
    return value


def _repeated(name: str, value: Any, count: int, wanted: str) -> list[Any]:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    items = list(value) if isinstance(value, list | tuple) else [value]
    if len(items) not in (1, count):
        raise _refusal(name, wanted, value)
    return items * (count // len(items))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _refusal(name: str, wanted: str, value: Any) -> OptionError:
    return OptionError(f"{name} must be {wanted}, not {shortened(value)}")
