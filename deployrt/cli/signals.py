"""Letting a job finish its files when it is told to stop."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from deployrt.errors import BackendError

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")
_SHELL_OFFSET = 128  # A shell reports death by a signal as this plus its number.


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__()
        self.exit_code = _SHELL_OFFSET + number


@contextmanager
def stop_on_signal() -> Iterator[threading.Event]:
    """The first signal sets the event, and the block then ends in ``Stopped``. The second exits."""
    stop, received = threading.Event(), list[int]()

    def handle(number: int, frame: object) -> None:
        # A terminal that closes may send two.
        if received and signal.Signals(number).name != "SIGHUP":
            os._exit(_SHELL_OFFSET + number)
        received.append(number)
        if len(received) == 1:
            stop.set()

    with ExitStack() as handlers:
        on_main_thread = threading.current_thread() is threading.main_thread()
        for number in [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]:
            # nohup, and a shell's background job, ask for a signal to be ignored.
            if on_main_thread and signal.getsignal(number) not in (signal.SIG_IGN, None):
                handlers.callback(signal.signal, number, signal.signal(number, handle))
        try:
            yield stop
        except BackendError:
            if not received:  # Otherwise the signal has ended a backend's own process as well.
                raise
    if received:
        raise Stopped(received[0])
