"""Many small files, each written on any thread under a hidden name, and renamed in its turn."""

from __future__ import annotations

import os
import random
from collections.abc import Iterable
from contextlib import suppress

from deployrt.jobs.sinks.files import writing

Staged = tuple[str, str]  # The hidden name, and the real one.

_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
_random = random.Random()  # Its own, since a program may seed the shared one.


class StagedFiles:
    """Every system call hands over the GIL, and pathlib holds it, so a file takes four calls on
    plain text. There is no fsync, which would take longer than the model."""

    def __init__(self) -> None:
        self._hidden: set[str] = set()

    def stage(self, path: str, content: bytes) -> Staged:
        folder = os.path.dirname(path)
        hidden = f"{folder}{os.sep}.{os.getpid()}.{_random.getrandbits(48):012x}.partial"
        self._hidden.add(hidden)
        with writing(path):
            try:
                file = os.open(hidden, _FLAGS, 0o666)
            except FileNotFoundError:
                os.makedirs(folder, exist_ok=True)
                file = os.open(hidden, _FLAGS, 0o666)
            try:
                while content:
                    content = content[os.write(file, content) :]
            finally:
                os.close(file)
        return hidden, path

    def write(self, record: object, prepared: Iterable[Staged]) -> None:
        for hidden, path in prepared:
            with writing(path):
                os.replace(hidden, path)
            self._hidden.remove(hidden)

    def close(self, complete: bool) -> None:
        while self._hidden:
            with suppress(OSError):
                os.unlink(self._hidden.pop())
