"""Keeping a backend's handles safe from threads, ``fork``, exit, and use after ``close``."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from deployrt.errors import StateError
from deployrt.forking import in_forked_children, never_free
from deployrt.runtime.shutdown import stop_threads_at_exit

_live: weakref.WeakSet[Guard] = weakref.WeakSet()


class Guard:
    """Enter it around every use. What it owns is closed with it, last first."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threading.RLock()
        self._closers: list[Callable[[], None]] = []
        self._inherited = False
        self._finalizer = weakref.finalize(self, _run_all, self._closers)
        # At exit a daemon thread may still be predicting, and the system frees everything anyway.
        self._finalizer.atexit = False
        _live.add(self)

    @property
    def usable(self) -> bool:
        return self._finalizer.alive

    def own(self, close: Callable[[], None]) -> None:
        self._closers.append(close)

    def __enter__(self) -> None:
        if self._inherited:
            raise StateError(
                f"{self._name} was loaded before this process was forked, and backends do not "
                'survive a fork. Start workers with "spawn", or load the model only in the workers.'
            )
        self._lock.acquire()
        if not self._finalizer.alive:
            self._lock.release()
            raise StateError(f"{self._name} has been closed. Load it again to use it.")

    def __exit__(self, *exception: Any) -> None:
        self._lock.release()

    def close(self) -> None:
        if not self._inherited:
            with self._lock:
                self._finalizer()

    def _abandon(self) -> None:
        never_free(self._closers)
        self._finalizer.detach()
        self._inherited = True


def _run_all(closers: list[Callable[[], None]]) -> None:
    while closers:
        closers.pop()()


def _abandon_all() -> None:
    for guard in list(_live):
        guard._abandon()


def _hold_all() -> None:
    """For good. The thread that ends the program can still enter them."""
    with suppress(RuntimeError):  # A thread that is loading has added one, and this is run again.
        for guard in list(_live):
            guard._lock.acquire(blocking=False)


in_forked_children(_abandon_all)
stop_threads_at_exit(_hold_all)
