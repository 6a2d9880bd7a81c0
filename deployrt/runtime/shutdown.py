"""Getting daemon threads out of the backends before Python shuts down.

Python kills a daemon thread when it next asks for the GIL, and in C++ that aborts the process.
"""

from __future__ import annotations

import atexit
import ctypes
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

# How long a call in progress is waited for. After that it counts as hung, and is left.
RUN_SECONDS, LOAD_SECONDS = 5.0, 30.0
_POLL_SECONDS, _REPEAT_SECONDS = 0.005, 0.5
# A thread whose innermost frame is in one of these waits for a lock, and is safe to kill.
_WAITING = ("threading", "queue", "selectors", "deployrt.runtime.guard")


def stop_threads_at_exit(bar_entry: Callable[[], None]) -> None:
    """``bar_entry`` keeps threads from starting new calls. It is called until all are out."""
    atexit.register(_LastAct(bar_entry))


class _LastAct:
    """Acts when atexit lets go of it, which is after every handler: those may need the threads."""

    def __init__(self, bar_entry: Callable[[], None]) -> None:
        self._bar_entry, self._exiting = bar_entry, False

    def __call__(self) -> None:
        self._exiting = True

    def __del__(self) -> None:
        if self._exiting:
            with suppress(KeyboardInterrupt):
                _stop_threads(self._bar_entry)


def _stop_threads(bar_entry: Callable[[], None]) -> None:
    start, told = time.monotonic(), dict[int, float]()
    while True:
        bar_entry()
        waited = time.monotonic() - start
        frames = sys._current_frames()
        del frames[threading.get_ident()]
        busy = [thread for thread, frame in frames.items() if waited < _patience(frame)]
        del frames
        if not busy:
            return
        for thread in busy:
            if waited >= told.get(thread, 0):  # Again, as a destructor may have swallowed it.
                told[thread] = waited + _REPEAT_SECONDS
                # It arrives once the call in progress returns, and ends a thread silently.
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(SystemExit)
                )
        time.sleep(_POLL_SECONDS)


def _patience(innermost: FrameType) -> float:
    """How long to wait for this thread: not at all, unless it is at work in deployrt."""
    stack = [str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(innermost)]
    ours = [module for module in stack if module.startswith("deployrt.")]
    # With one frame of ours, it is a loop that waits for work.
    if len(ours) < 2 or stack[0] in _WAITING:
        return 0
    return LOAD_SECONDS if "deployrt.chain.walk" in ours else RUN_SECONDS
