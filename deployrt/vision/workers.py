"""Threads for the stages of a job."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from deployrt.cores import usable_cores

_Call = tuple[Callable[[Any], object], Any]
_MOST_DECODERS = 16  # More would only wait for the GIL.


def decoding_threads() -> int:
    """Two cores are left for the threads that run the model and write."""
    cores = usable_cores()
    return min(max(cores - 2, min(cores, 4)), _MOST_DECODERS)


class Workers:
    """A pool with no futures, which would cost more than handing over an image may.

    Its threads start with the first calls, since none survives a fork. They are daemons, so a
    backend that hangs cannot hold up the exit, and they end when the pool is closed or dropped.
    """

    def __init__(self, threads: int, name: str) -> None:
        self.size, self._name = threads, name
        self._calls: SimpleQueue[_Call | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._starting = threading.Lock()
        self._end = weakref.finalize(self, self._calls.put, None)

    def put(self, function: Callable[[Any], object], argument: object) -> None:
        """Have ``function(argument)`` called. It must handle its own errors."""
        if len(self._threads) < self.size:
            self._start_one()
        self._calls.put((function, argument))

    def start(self) -> None:
        """Start the first thread here, where a failure to do so can be raised."""
        if not self._threads:
            self._start_one()

    def close(self) -> None:
        """Wait for the calls that were put."""
        self._end()
        for thread in self._threads:
            thread.join()

    def _start_one(self) -> None:
        with self._starting:
            if len(self._threads) >= self.size:
                return
            thread = threading.Thread(None, _serve, self._name, (self._calls,), daemon=True)
            try:
                thread.start()
                self._threads.append(thread)
            except RuntimeError:  # A limit on threads or memory. Fewer do the same work.
                if not self._threads:
                    raise
                self.size = len(self._threads)


def _serve(calls: SimpleQueue[_Call | None]) -> None:
    while call := calls.get():
        call[0](call[1])
        del call  # An idle thread keeps no model or image alive.
    calls.put(None)  # For the next thread.
