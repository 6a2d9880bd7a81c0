"""What a remembered result about the CPU depends on."""

from __future__ import annotations

import platform
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path

_FIELDS = ("model name", "flags", "CPU part", "Features")  # Those of x86, then those of Arm.


@cache
def processor() -> tuple[str, ...]:
    """Its model and its instruction sets, by which backends choose their kernels."""
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        first_core = takewhile(str.strip, lines)
        return platform.machine(), *(line for line in first_core if line.startswith(_FIELDS))
    return platform.machine(), platform.processor()
