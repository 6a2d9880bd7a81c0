"""Which classes a job keeps, and what it calls them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from deployrt.configs.annotations import NameIndex
from deployrt.errors import OptionError
from deployrt.results.base import R


@dataclass(frozen=True)
class Selection:
    labels: tuple[str, ...]
    classes: tuple[int, ...] | None  # None keeps all.

    def apply(self, result: R) -> R:
        selected = result if self.classes is None else result.filter(classes=self.classes)
        selected.names = self.labels  # Ray's workers know only the model's own.
        return selected


def class_ids(words: Iterable[str | int], labels: Sequence[str]) -> tuple[int, ...]:
    """The classes that the words name. A word may hold several, with commas between."""
    index = NameIndex(labels)
    ids: list[int] = []
    for word in words:
        if not isinstance(word, str):
            if not 0 <= word < (len(labels) or 2**31):
                raise OptionError(f"The model has no class {word}. {_advice(str(word), labels)}")
            ids.append(int(word))
            continue
        for name in [word] if index.find(word) else filter(None, map(str.strip, word.split(","))):
            if found := index.find(name):
                ids += found
            elif name.isdecimal() and int(name) < (len(labels) or 2**31):
                ids.append(int(name))
            else:
                raise OptionError(f"The model has no class {name!r}. {_advice(name, labels)}")
    if not ids:
        raise OptionError("--classes names no class")
    return tuple(dict.fromkeys(ids))


def _advice(name: str, labels: Sequence[str]) -> str:
    if not labels:
        return "It has no class names: give ids, or name its classes with --labels FILE."
    close = get_close_matches(name, labels, n=1, cutoff=0.7)
    guess = f"Did you mean {close[0]!r}? " if close else ""
    return f"{guess}Its classes are: {', '.join(labels[:100])}{', ...' * (len(labels) > 100)}"
