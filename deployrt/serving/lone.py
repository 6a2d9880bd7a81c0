"""A short way through the runner, for a request that finds the server idle."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from deployrt.vision.runner import Replica, Runner
from deployrt.vision.task import Task
from deployrt.vision.workers import Workers


class ServerRunner(Runner):
    """One more thread decodes, and has the first pick. If it then finds a replica idle, it runs
    that too. So a lone request wakes one thread, always the same, and its pixels stay in that
    core's cache. Under load the thread is just another decoder.
    """

    def __init__(self, replicas: Sequence[Replica], **settings: Any) -> None:
        super().__init__(replicas, **settings)
        self._first, self._first_is_free = Workers(1, "deployrt-first"), True

    def _start(self, tasks: Sequence[Task], is_light: bool = False) -> None:
        if not self._first_is_free or len(tasks) > 1:
            super()._start(tasks, is_light)
            return
        self._first.start()
        self._first_is_free = False
        self._first.put(self._load_and_run, tasks[0])

    def _load_and_run(self, task: Task) -> None:
        try:
            self._load_one(task)
            with self._lock:
                if task.picture is None or not task.is_wanted():
                    return
                self._ready.append(task)
                idle = (one for one in self._seats if not one.is_busy and self._is_allowed(one))
                if (seat := next(idle, None)) is None:
                    return
                seat.is_busy = True
            self._work(seat)
        finally:
            self._first_is_free = True
