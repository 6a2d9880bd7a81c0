"""Reads a program file of either format, and says what is wrong with one that is neither."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from deployrt.errors import ModelError
from deployrt.formats.paddle import pdmodel, pir
from deployrt.formats.paddle.program import Program, check_program

MAX_PROGRAM_BYTES = 64 << 20
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*[{\[]\s*["{}\]]')
_WEIGHTS_START = bytes(16)
_PICKLE_START = re.compile(rb"\x80[\x02-\x05]")
_PARSING_FAULTS = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    OverflowError,
    RecursionError,
)


class ProgramFile:
    """A checked program, and the bytes that it came from."""

    def __init__(self, file: Path | bytes, name: str) -> None:
        self._data = _read_bytes(file, name)
        self._format = pir if _JSON_START.match(self._data) else pdmodel
        self.suffix: str = self._format.SUFFIX
        self._name = name
        with self._reporting_damage():
            if self._format is pdmodel:
                self._data = pdmodel.with_flips(self._data)
            self.program: Program = self._format.read(self._data)
        check_program(self.program, name)

    def rewritten(self, part: Program) -> bytes:
        """A file of the same format that computes the outputs of ``part``."""
        with self._reporting_damage():
            return self._data if part is self.program else self._format.rewrite(self._data, part)

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except _PARSING_FAULTS as error:
            reason = error if isinstance(error, ValueError) else "its structure is broken"
            raise ModelError(
                f"{self._name} is damaged or is not a Paddle program: {reason}. "
                "Copy or export it again."
            ) from error


def _read_bytes(file: Path | bytes, name: str) -> bytes:
    if isinstance(file, bytes):
        _check_start(file[:16], len(file), name)
        return file
    try:
        with file.open("rb") as stream:
            start = stream.read(16)
            _check_start(start, file.stat().st_size, name)
            return start + stream.read()
    except OSError as error:
        raise ModelError(f"Cannot read {name}: {error.strerror}") from error


def _check_start(start: bytes, size: int, name: str) -> None:
    if start == _WEIGHTS_START:
        raise ModelError(
            f"{name} holds weights, not a program. Give the model file first, then the weights."
        )
    if _PICKLE_START.match(start):
        raise ModelError(f"{name} is a training checkpoint. Export the model for inference.")
    if size > MAX_PROGRAM_BYTES:
        raise ModelError(
            f"{name} has {size:,} bytes; the limit for a Paddle program is {MAX_PROGRAM_BYTES:,}"
        )
