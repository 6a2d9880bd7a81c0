"""A thread for calls that may never return."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Call = tuple[Future[Any], Callable[[], Any]]


class DaemonThread:
    """Runs calls in turn. Python would wait at exit for a ``ThreadPoolExecutor`` that hangs."""

    def __init__(self, name: str) -> None:
        self._calls: SimpleQueue[_Call | None] = SimpleQueue()
        self._thread = threading.Thread(target=_serve, args=(self._calls,), name=name, daemon=True)
        self._starting = threading.Lock()
        weakref.finalize(self, self._calls.put, None)

    def submit(self, call: Callable[[], T]) -> Future[T]:
        with self._starting:  # Not before it is needed, since a thread does not survive a fork.
            if self._thread.ident is None:
                self._thread.start()
        future: Future[T] = Future()
        self._calls.put((future, call))
        return future


def _serve(calls: SimpleQueue[_Call | None]) -> None:
    while _run(calls.get()):
        pass


def _run(queued: _Call | None) -> bool:
    # A function of its own, so that an idle thread keeps no model alive.
    if queued is None:
        return False
    future, call = queued
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)
    return True
