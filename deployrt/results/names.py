"""Naming classes, and choosing rows by class and score."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from numbers import Integral
from typing import Any

import numpy as np

from deployrt.errors import OptionError
from deployrt.ops.thresholds import warn_of_percent
from deployrt.results.base import Classes, MinScore


def class_name(names: Sequence[str], label: int) -> str:
    """The name of a class, or its id as text where there is none."""
    return (str(names[label]) if 0 <= label < len(names) else "") or str(label)


def selected(
    scores: np.ndarray,
    labels: np.ndarray,
    names: Sequence[str],
    min_score: MinScore | None,
    classes: Classes | None,
) -> np.ndarray:
    """Whether each row scores at least ``min_score`` and is of ``classes``."""
    keep = np.ones(len(scores), bool)
    if isinstance(min_score, Mapping):
        for one, lowest in min_score.items():
            keep &= (scores >= _threshold(lowest)) | ~np.isin(labels, _ids(one, names))
    elif min_score is not None:
        keep &= scores >= _threshold(min_score)
    if classes is not None:
        several = isinstance(classes, Iterable) and not isinstance(classes, str)
        wanted: Any = classes if several else [classes]
        keep &= np.isin(labels, [label for one in wanted for label in _ids(one, names)])
    return keep


def _threshold(lowest: float) -> np.float32:
    if math.isnan(float(lowest)):
        raise OptionError("The lowest score to keep must be a number, not NaN")
    warn_of_percent("The lowest score to keep", float(lowest))
    return np.float32(lowest)


def _ids(wanted: Any, names: Sequence[str]) -> list[int]:
    if isinstance(wanted, Integral):
        return [int(wanted)]
    ids = [label for label, name in enumerate(names) if name == wanted]
    if not ids:
        close = get_close_matches(str(wanted), names, n=1)
        advice = f"Did you mean {close[0]!r}?" if close else "See result.names, or give an id."
        raise OptionError(f"The model has no class named {wanted!r}. {advice}")
    return ids
