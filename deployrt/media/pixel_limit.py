"""How many pixels a picture may have. A small file can declare more than any machine holds."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from deployrt.errors import InputError, OptionError

VARIABLE = "DEPLOYRT_MAX_PIXELS"
MAX_PIXELS = 175_000_000  # Unless the user sets another limit.
LOWEST_LIMIT = 10_000_000  # So that a usual frame need not look at the environment.
HIGHEST_LIMIT = 700_000_000  # Their bytes can still be counted in 32 bits.
MAX_SIDE = 1_000_000

_being_read: ContextVar[str | None] = ContextVar("being_read", default=None)


def as_limit(text: str, name: str) -> int:
    """From 200000000, 200,000,000 or 2e8."""
    try:
        if LOWEST_LIMIT <= (limit := float(text.replace(",", ""))) <= HIGHEST_LIMIT:
            return int(limit)
    except ValueError:
        pass
    raise OptionError(
        f"{name} must be a number of pixels from {LOWEST_LIMIT:,} to {HIGHEST_LIMIT:,}, "
        f"not {text!r:.60}"
    )


def check_limits(height: int, width: int, name: str) -> None:
    pixels = height * width
    chosen = pixels > LOWEST_LIMIT and os.environ.get(VARIABLE)
    limit = as_limit(chosen, VARIABLE) if chosen else MAX_PIXELS
    if pixels <= limit and max(height, width) <= MAX_SIDE:
        return
    advice = "Scale it down or cut it up."
    if pixels <= HIGHEST_LIMIT and max(height, width) <= MAX_SIDE:
        advice = (
            f"To allow it, give predict or eval --max-pixels {pixels}, or set {VARIABLE}={pixels} "
            "in the environment."
        )
    raise InputError(
        f"{name} is too large: {width} x {height} pixels, where the limits are {limit:,} in all "
        f"and {MAX_SIDE:,} a side. {advice}"
    )


@contextmanager
def in_place_of_pillows(name: str) -> Iterator[None]:
    """Pillow holds the file of this name to our limits, not to its own."""
    _divert_pillows_check()
    token = _being_read.set(name)
    try:
        yield
    finally:
        _being_read.reset(token)


@functools.cache
def _divert_pillows_check() -> None:
    """Its limit is one global, and the program's other threads may rely on that for their files."""
    from PIL import Image

    its_own = Image._decompression_bomb_check

    def check(size: tuple[int, int], *others: Any, **keywords: Any) -> None:
        if (name := _being_read.get()) is None:
            its_own(size, *others, **keywords)
        else:
            check_limits(size[1], size[0], name)

    Image._decompression_bomb_check = check
