"""All that commands, the server and Ray know of a result, whatever the task."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import numpy as np

if TYPE_CHECKING:
    from deployrt.results.agreement import Agreement, Tolerance

R = TypeVar("R", bound="Result")
Classes = Iterable[str | int] | str | int  # By name or id.
MinScore = float | Mapping[Any, float]  # For all, or for the classes that it names.


class Summary(NamedTuple):
    counts: Counter[str]  # By class name, the class of the best score first.
    lines: Iterable[str]  # What is shown for a lone image. They are made as they are read, once.


class Result(Protocol):
    """What a model found in one image."""

    names: Sequence[str]  # The model's class names, by label id.
    source: str | None  # The file or camera, where the model was given one.
    frame: int | None  # Its number in a video or camera.
    image: np.ndarray | None  # The BGR pixels, where they were kept.

    def __len__(self) -> int:
        """The number of findings."""

    def to_dict(self, tidy: bool = False) -> dict[str, Any]:
        """Plain values for JSON. ``tidy`` rounds them, puts the best first and adds counts."""

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Columns by name. An empty result has the same names and types."""

    def plot(self, image: Any) -> np.ndarray:
        """A BGR copy of the image with the result drawn on it."""

    def summary(self) -> Summary:
        """The result in words."""

    def filter(self: R, min_score: MinScore | None = None, classes: Classes | None = None) -> R:
        """The findings that score at least ``min_score`` and are of ``classes``."""

    def compare(self: R, reference: R, tolerance: Tolerance, loose: tuple[R, R]) -> Agreement:
        """The differences from another backend's result. ``loose`` holds this side's and then
        the reference's result with the "loose" settings, which tell a close call from a fault."""
