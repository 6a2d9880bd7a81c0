"""Where a job's records go."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Protocol, TypeVar

from deployrt.vision.record import Record

T = TypeVar("T")


class Sink(Protocol[T]):
    """Takes every record of a job, those with an error too."""

    def prepare(self, record: Record) -> T:
        """Draw or encode. It may be called on any thread, in any order, and for records
        that a stopped job never writes."""

    def write(self, record: Record, prepared: T) -> None:
        """Called on one thread, in the job's order."""

    def close(self, complete: bool) -> None:
        """``complete`` is false if the job was stopped, failed, or could read no input."""


class Gathering(ABC):
    """A sink that gathers its lines, since a system call for each would set the pace."""

    @abstractmethod
    def flush(self) -> None:
        """Called whenever the job would otherwise wait."""
