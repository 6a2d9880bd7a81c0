"""Which classes a job keeps, from which scores, and what it calls them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np

from deployrt.configs.annotations import NameIndex
from deployrt.errors import OptionError
from deployrt.ops.thresholds import check_fraction
from deployrt.results.base import R
from deployrt.vision.composite_spec import Spec
from deployrt.vision.loader import model_class


@dataclass(frozen=True)
class ClassThresholds:
    """The model runs at the ``lowest``, and each box must then pass its own class's."""

    own: dict[int, float]
    others: float

    @classmethod
    def of(cls, wanted: Mapping[Any, float], spec: Spec) -> ClassThresholds:
        """``wanted`` has classes by name or id. The rest keep the threshold of ``spec``."""
        if (task := model_class(spec).task) != "detect":
            raise OptionError(f"--class-conf is for detectors, and this model's task is {task}")
        own: dict[int, float] = {}
        for word, score in wanted.items():
            check_fraction(f"The threshold for {word}", score)
            own |= dict.fromkeys(class_ids([word], spec.labels), score)
        return cls(dict(sorted(own.items())), spec.keywords["conf_threshold"])

    @property
    def lowest(self) -> float:
        return min(self.others, *self.own.values())

    def needed(self, labels: np.ndarray) -> np.ndarray:
        return np.array([self.own.get(label, self.others) for label in labels.tolist()], np.float32)

    def apply(self, result: Any) -> Any:
        return result[result.scores_array > self.needed(result.label_ids_array)]


@dataclass(frozen=True)
class Selection:
    labels: tuple[str, ...]
    classes: tuple[int, ...] | None  # None keeps all.
    thresholds: ClassThresholds | None = None

    def apply(self, result: R) -> R:
        selected = result if self.classes is None else result.filter(classes=self.classes)
        if self.thresholds:
            selected = self.thresholds.apply(selected)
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
