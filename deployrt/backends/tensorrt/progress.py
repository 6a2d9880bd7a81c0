"""Keeping the user informed during a build, and Ctrl-C working."""

from __future__ import annotations

import atexit
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from deployrt.cuda.tensorrt import TensorRT
from deployrt.log import logger

FIRST_NOTICE_SECONDS = 5.0
NOTICE_SECONDS = 30.0
_HOW_NOT_TO_WAIT = (
    "This can take several minutes. With --no-wait, or option.trt_option.build_in_background, "
    "another backend answers meanwhile."
)


class Progress:
    def __init__(self, library: TensorRT, what: str, why: str, blocking: bool = True) -> None:
        self._library, self._what, self._why = library, what, why
        self._blocking = blocking
        self._phases: dict[str, list[int]] = {}  # Steps done and in all.
        self._cancelled = False
        self._timings_before = library.log.timings

    def run(self, build: Callable[[], bytes]) -> bytes:
        """Build in another thread, since TensorRT returns to Python only when it has finished."""
        outcome: Future[bytes] = Future()

        def work() -> None:
            try:
                outcome.set_result(build())
            except BaseException as error:
                outcome.set_exception(error)

        start = time.monotonic()
        logger.info("Building %s, because %s", self._what, self._why)
        atexit.register(self._cancel)  # A daemon thread may be the one that waits.
        threading.Thread(target=work, name="deployrt-build", daemon=True).start()
        try:
            # Warnings, so that a waiting program with no logging set up does not seem to hang.
            say = logger.warning if self._blocking else logger.info
            if wait([outcome], FIRST_NOTICE_SECONDS).not_done and self._blocking:
                say("Building %s, because %s. %s", self._what, self._why, _HOW_NOT_TO_WAIT)
            while wait([outcome], NOTICE_SECONDS).not_done:
                say("Still building after %.0f s: %s", time.monotonic() - start, self)
        except BaseException:
            self._cancel()
            wait([outcome], FIRST_NOTICE_SECONDS)
            raise
        finally:
            atexit.unregister(self._cancel)
        plan = outcome.result()
        logger.info("Built %s in %.1f s", self._what, time.monotonic() - start)
        return plan

    def _cancel(self) -> None:
        self._cancelled = True

    def watch(self, config: Any) -> None:
        """Follow the builder's phases, where it reports them."""
        trt: Any = self._library.trt
        if not hasattr(trt, "IProgressMonitor"):
            return
        progress = self

        class Monitor(trt.IProgressMonitor):
            def phase_start(self, phase: str, parent: str | None, steps: int) -> None:
                progress._phases[phase] = [0, steps]

            def step_complete(self, phase: str, step: int) -> bool:
                progress._phases.get(phase, [0])[0] = step + 1
                return not progress._cancelled

            def phase_finish(self, phase: str) -> None:
                progress._phases.pop(phase, None)

        config.progress_monitor = self._monitor = Monitor()

    def __str__(self) -> str:
        phases = [f"{name} {done}/{steps}" for name, (done, steps) in list(self._phases.items())]
        timed = self._library.log.timings - self._timings_before
        return ", ".join(phases[:3]) or f"{timed} groups of kernels timed"
