"""A bound on the decoded images that wait, run or are being written."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import NamedTuple


class _Claim(NamedTuple):
    pixels: int
    is_due: Callable[[], bool]
    granted: threading.Event


class PixelBudget:
    """First come, first served, so that small images cannot starve a large one."""

    def __init__(self, max_pixels: int) -> None:
        self.max_pixels = self.free_pixels = max_pixels
        self._line: list[_Claim] = []
        self._lock = threading.Lock()

    def take(self, pixels: int, is_due: Callable[[], bool]) -> None:
        """Wait for room, or overdraw once ``is_due``, which is asked again at each release."""
        with self._lock:
            if (pixels <= self.free_pixels and not self._line) or is_due():
                self.free_pixels -= pixels
                return
            claim = _Claim(pixels, is_due, threading.Event())
            self._line.append(claim)
        claim.granted.wait()

    def release(self, pixels: int) -> None:
        with self._lock:
            self.free_pixels += pixels
            line, self._line = self._line, []
            for claim in line:
                if (claim.pixels <= self.free_pixels and not self._line) or claim.is_due():
                    self.free_pixels -= claim.pixels
                    claim.granted.set()
                else:
                    self._line.append(claim)
