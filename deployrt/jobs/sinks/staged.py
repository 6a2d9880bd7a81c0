"""Many small files, each written on any thread under a hidden name, and renamed in its turn."""

from __future__ import annotations

import os
import random
from collections.abc import Iterable
from contextlib import suppress

from deployrt.jobs.sinks.files import writing
from deployrt.ops.files import write_new_file

Staged = tuple[str, str]  # The hidden name, and the real one.

_random = random.Random()  # Its own, since a program may seed the shared one.


class StagedFiles:
    """Names are plain text, as pathlib is slow. There is no fsync, which would take longer than
    the model."""

    def __init__(self) -> None:
        self._hidden: set[str] = set()

    def stage(self, path: str, content: bytes) -> Staged:
        folder = os.path.dirname(path)
        hidden = f"{folder}{os.sep}.{os.getpid()}.{_random.getrandbits(48):012x}.partial"
        self._hidden.add(hidden)
        with writing(path):
            write_new_file(hidden, content)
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
