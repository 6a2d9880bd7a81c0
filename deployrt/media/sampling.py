"""Which frames of a video are wanted."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from numbers import Integral

from deployrt.errors import OptionError

_CLOCK = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+\.?\d*|\.\d+)")


@dataclass(frozen=True)
class Sampling:
    """Every ``stride``-th frame of those shown from ``start`` until before ``end``, in seconds."""

    stride: int = 1
    start: float = 0.0
    end: float = math.inf

    def __post_init__(self) -> None:
        if not isinstance(self.stride, Integral) or self.stride < 1:
            raise OptionError(f"The stride must be a whole number from 1, not {self.stride!r}")
        if not 0 <= self.start < self.end:
            raise OptionError(
                f"The start must be from 0 and before the end, not {self.start:g} and {self.end:g}"
            )

    @classmethod
    def of(cls, stride: int, start: float | str | None, end: float | str | None) -> Sampling:
        """A time is a number of seconds, or text such as ``1:30:00``."""
        return cls(stride, _seconds(start or 0), math.inf if end is None else _seconds(end))

    def share(self, frames: float, step: float) -> float:
        """About how many are wanted of so many ``frames``, which are ``step`` seconds apart."""
        return max(min(frames, self.end / step) - self.start / step, 0) / self.stride


EVERY_FRAME = Sampling()


def _seconds(time: float | str) -> float:
    if not isinstance(time, str):
        return float(time)
    if not (match := _CLOCK.fullmatch(time.strip())):
        raise OptionError(f"A time is seconds, MM:SS or HH:MM:SS, which {time!r} is not")
    hours, minutes, seconds = map(float, match.groups("0"))
    return 3600 * hours + 60 * minutes + seconds
