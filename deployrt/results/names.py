"""Between class names and label ids."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from numbers import Integral
from typing import Any

from deployrt.errors import OptionError
from deployrt.results.base import Classes


def class_name(names: Sequence[str], label: int) -> str:
    """The name of a class, or its id as text where there is none."""
    return (str(names[label]) if 0 <= label < len(names) else "") or str(label)


def label_ids_of(classes: Classes, names: Sequence[str]) -> list[int]:
    several = isinstance(classes, Iterable) and not isinstance(classes, str)
    wanted: Any = classes if several else [classes]
    return [label for one in wanted for label in _ids(one, names)]


def _ids(wanted: Any, names: Sequence[str]) -> list[int]:
    if isinstance(wanted, Integral):
        return [int(wanted)]
    ids = [label for label, name in enumerate(names) if name == wanted]
    if not ids:
        close = get_close_matches(str(wanted), names, n=1)
        advice = f"Did you mean {close[0]!r}?" if close else "See result.names, or give an id."
        raise OptionError(f"The model has no class named {wanted!r}. {advice}")
    return ids
