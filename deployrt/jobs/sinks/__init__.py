"""Where a job's records go."""

from __future__ import annotations

from typing import Protocol, TypeVar

from deployrt.vision.record import Record

T = TypeVar("T")


class Sink(Protocol[T]):
    """Takes every record of a job, those with an error too."""

    def prepare(self, record: Record) -> T:
        """Draw or encode. It may be called on any thread, and in any order."""

    def write(self, record: Record, prepared: T) -> None:
        """Called on one thread, in the job's order."""

    def close(self, complete: bool) -> None:
        """``complete`` is false if the job was stopped, failed, or could read no input."""
