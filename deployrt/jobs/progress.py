"""How far a job has come."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Progress(NamedTuple):
    """Given to a job's ``progress`` callback as each stage starts, and after each of its steps."""

    stage: str  # A video's or a backend's name. Empty for the job's images.
    unit: str  # "image" or "frame".
    done: int
    total: int | None  # A video may not say, or may turn out shorter.


OnProgress = Callable[[Progress], object]


def reported(steps: Iterable[T], start: Progress, progress: OnProgress | None) -> Iterator[T]:
    if progress is None:
        yield from steps
        return
    progress(start)
    for done, step in enumerate(steps, 1):
        yield step
        progress(Progress(start.stage, start.unit, done, start.total))
