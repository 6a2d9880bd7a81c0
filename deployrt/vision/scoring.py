"""What ``eval`` asks of a task."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from deployrt.ops.image.plan import Size
from deployrt.results.base import Result

if TYPE_CHECKING:
    from deployrt.results.curves import Curves

R_contra = TypeVar("R_contra", bound=Result, contravariant=True)


class Scores(NamedTuple):
    metrics: dict[str, float | None]
    classes: tuple[Any, ...]  # A named tuple for each class that was scored.
    unscored: tuple[str, ...]  # Annotated classes that the model lacks.
    tables: list[list[tuple[object, ...]]]  # The same for people. The last has names and values.
    curves: Curves | None = None  # For boxes.


class Scorer(Protocol[R_contra]):
    """Holds the truth. Whatever is wrong with that has been raised before any image runs."""

    def images(self, folder: Path) -> list[Path]:
        """Every annotated image's file. One that is missing is an error.

        Where the user names no folder, it is the annotations' own path.
        """

    def add(self, result: R_contra, size: Size) -> None:
        """Take the result, and the height and width, of the next of ``images``."""

    def finish(self) -> Scores:
        """Score the results, once every image has one."""

    def describe(self, settings: Any) -> dict[str, Any]:
        """The settings that bear on the score, as plain values."""


def some_of(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (", ..." if len(names) > 8 else "")
