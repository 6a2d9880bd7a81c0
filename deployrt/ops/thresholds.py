"""Checks on scores, overlaps and their thresholds, which run from 0 to 1."""

from __future__ import annotations

from numbers import Real
from typing import Any

from deployrt.errors import OptionError
from deployrt.log import warn_once

# A quantised or unclamped output overshoots 1 a little. Pixels, ids and logits go far beyond.
HIGHEST_SCORE = 2


def check_fraction(name: str, value: Any) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise OptionError(f"{name} must be a number from 0 to 1, not {value!r}")


def warn_of_percent(name: str, value: float) -> None:
    """For settings that may pass 1, such as an IoU limit that is to suppress nothing."""
    if value > 1:
        warn_once(
            f"{name} is {value:g}, but scores and overlaps run from 0 to 1, so none reaches it. "
            f"For {value:g}%, give {value / 100:g}."
        )
