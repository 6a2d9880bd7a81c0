"""Building in a child process.

A thread would not do: TensorRT 8 cannot be told to stop, its log takes the GIL for every line, and
a builder that crashes or runs out of memory would take the application with it.
"""

from __future__ import annotations

import atexit
import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from deployrt.backends.child import start_child
from deployrt.errors import BackendError, DeployRTError
from deployrt.log import logger, warn_once

_POLL_SECONDS = 0.2


def build_aside(build: Callable[[], bytes], name: str, wanted: Callable[[], bool]) -> bytes:
    """Run ``build``, which must pickle. The child ends with this process, or when not wanted."""

    def abandon() -> None:
        warn_once(
            f"The TensorRT engine of {name} was not finished, so the next start builds it again. "
            "Let one run go on until it is saved: without --no-wait, any run does."
        )
        child.kill()

    def watch() -> None:
        while not ended.wait(_POLL_SECONDS):
            if not wanted():
                return abandon()

    child, ended = start_child(__name__, subprocess.DEVNULL), threading.Event()
    assert child.stdin and child.stdout
    atexit.register(abandon)
    threading.Thread(target=watch, name="deployrt-build-watch", daemon=True).start()
    try:
        pickle.dump(build, child.stdin)
        child.stdin.flush()
        while isinstance(reply := pickle.load(child.stdout), tuple):
            logger.log(reply[0], "%s", reply[1])
    except (EOFError, OSError, pickle.UnpicklingError) as error:
        raise BackendError(f"The builder's process ended with status {child.wait()}") from error
    finally:
        ended.set()
        atexit.unregister(abandon)
        child.kill()
        with suppress(OSError), child:  # Closes its pipes, and waits for it.
            pass
    if isinstance(reply, Exception):
        raise reply
    return bytes(reply)


def serve(replies: IO[bytes]) -> None:
    """The child. It sends its log as pairs of level and text, and then the plan or an error."""
    lock = threading.Lock()

    def send(message: object) -> None:
        with lock:
            pickle.dump(message, replies)
            replies.flush()

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            send((record.levelno, record.getMessage()))

    def end_with_the_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    logger.addHandler(Forward())
    logger.setLevel(logging.INFO)
    try:
        build = pickle.load(sys.stdin.buffer)
        threading.Thread(target=end_with_the_parent, daemon=True).start()
        send(build())
    except DeployRTError as error:
        send(error)
    except Exception as error:  # Vendors raise their own types, which may not pickle.
        send(BackendError(f"{type(error).__name__}: {error}"))
    os._exit(0)
