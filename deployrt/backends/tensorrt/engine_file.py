"""The engine file that a user names: a plain engine, with our record beside it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from deployrt.cache.files import sole_writer, write_atomically, write_problem
from deployrt.formats.engine_record import read_record, record_path, write_record
from deployrt.log import warn_once


class EngineFile:
    def __init__(self, path: str, facts: Mapping[str, str]) -> None:
        self.path = Path(path).expanduser().resolve()
        self._facts = dict(facts)
        self._writable = False

    def read(self) -> bytes | None:
        """The engine, if it is whole and was built from the same facts."""
        record = read_record(self.path)
        if record is None or record.facts != self._facts:
            return None
        try:
            plan = self.path.read_bytes()
        except OSError:
            return None
        return plan if record.describes(plan) else None

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the file's lock. If it could not be written, say so before the build starts."""
        if problem := write_problem(self.path.parent):
            self._refuse(problem)
            yield
            return
        with sole_writer(self.path):
            self._writable = read_record(self.path) is not None or not any(
                map(_holds_something, (self.path, record_path(self.path)))
            )
            if not self._writable:
                self._refuse("what is there has no record from this deployrt, so it is left alone")
            yield

    def write(self, plan: bytes) -> None:
        if not self._writable:
            return
        try:
            self._set_aside_a_stranger()
            # The record comes first, so that a kill in between leaves a file we may replace.
            write_record(self.path, plan, self._facts)
            write_atomically(self.path, plan)
        except OSError as error:
            self._refuse(error.strerror or str(error))

    def _set_aside_a_stranger(self) -> None:
        # A file that contradicts its record is either damaged or somebody's replacement.
        record = read_record(self.path)
        if record and _holds_something(self.path) and not record.describes(self.path.read_bytes()):
            names = (self.path.with_name(f"{self.path.name}.kept{n}") for n in itertools.count(1))
            aside = self.path.rename(next(name for name in names if not name.exists()))
            warn_once(f"{self.path} was damaged or replaced. It is kept as {aside.name}.")

    def _refuse(self, reason: str) -> None:
        warn_once(
            f"Cannot save the engine as {self.path}: {reason}. The model still runs, from memory "
            "or the cache. Name another file to keep a copy."
        )


def _holds_something(path: Path) -> bool:
    return path.exists() and not (path.is_file() and path.stat().st_size == 0)
