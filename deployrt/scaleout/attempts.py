"""Noticing a file that kills its worker, which Ray would retry for ever."""

from collections import Counter

MAX_ATTEMPTS = 3


class Attempts:
    """Runs as an actor, and counts the attempts at each file that began and never ended."""

    def __init__(self) -> None:
        self._unfinished: Counter[int] = Counter()

    def begin(self, index: int) -> bool:
        """Whether the file may be tried."""
        self._unfinished[index] += 1
        return self._unfinished[index] <= MAX_ATTEMPTS

    def end(self, index: int) -> None:
        del self._unfinished[index]
