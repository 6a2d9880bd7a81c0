"""Starts and talks to the process in which Paddle runs."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from deployrt.backends.child import start_child
from deployrt.backends.messages import Arrays, receive, send
from deployrt.errors import BackendError

_PIPE_BYTES = 1 << 20
_LOG_TAIL_BYTES = 4000


class PaddleProcess:
    """One request at a time. It ends when it is closed, or when this process does."""

    def __init__(self, show_log: bool) -> None:
        self._log = None if show_log else tempfile.TemporaryFile()  # noqa: SIM115
        exact = {"NVIDIA_TF32_OVERRIDE": "0"}  # FP32 has to mean FP32.
        self._process = start_child("deployrt.backends.paddle.worker", self._log, exact)
        self._widen_pipes()

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    def call(self, fields: Mapping[str, Any], arrays: Arrays) -> dict[str, np.ndarray]:
        try:
            send(self._process.stdin, fields, arrays)
            reply, outputs = receive(self._process.stdout)
        except (EOFError, OSError) as error:
            raise self._ended() from error
        except BaseException:  # Interrupted: the next reply would belong to this request.
            self.close()
            raise
        if "error" in reply:
            raise BackendError(f"Paddle Inference failed: {_summary(reply['error'])}")
        return outputs

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        for stream in (self._process.stdin, self._process.stdout, self._log):
            if stream is not None:
                with suppress(OSError):
                    stream.close()

    def _ended(self) -> BackendError:
        last_words = ""
        if self._log is not None:
            self._log.seek(max(self._log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES, 0))
            last_words = _summary(self._log.read().decode(errors="replace"))
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=2)
        self.close()
        status = self._process.returncode
        return BackendError(f"Paddle Inference's process ended with status {status}. {last_words}")

    def _widen_pipes(self) -> None:
        if sys.platform == "linux":
            import fcntl

            for pipe in filter(None, (self._process.stdin, self._process.stdout)):
                with suppress(OSError):  # The system may allow less; that is only slower.
                    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def _summary(text: str) -> str:
    """Paddle's own message, without the Python and C++ tracebacks in front of it."""
    text = text.rpartition("Error Message Summary:")[2]
    starts = [match.start() for match in re.finditer(r"\w+Error: ", text)]
    return " ".join(text[starts[-1] if starts else -400 :].split()).strip("- ")[:400]
