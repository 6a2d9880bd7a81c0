"""A line of JSON for each image, frame and problem, written at once."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from deployrt.jobs.resume import Earlier, Recalled
from deployrt.jobs.sinks.files import (
    discard,
    followed,
    harmless_name,
    put_in_place,
    say_incomplete,
    writing,
)
from deployrt.jobs.text import json_text
from deployrt.vision.record import Record

JSON_LINES_VERSION = 1


def json_line(record: Record, setup: str) -> str:
    item = record.item
    fields: dict[str, Any] = {"version": JSON_LINES_VERSION, "source": item.source or None}
    if item.frame is not None:
        fields |= {"frame": item.frame, "seconds": round(item.seconds, 3)}
    if record.error:
        fields["error"] = str(record.error)
    else:
        fields |= {"height": record.size[0], "width": record.size[1]}
        fields |= record.result.to_dict(tidy=True) | record.extras | {"setup": setup}
        if item.last:
            fields["last"] = True
    return f"{json_text(fields)}\n"


class JsonLinesStream:
    """To stdout, a pipe, or a file that the caller has opened."""

    def __init__(self, stream: TextIO, setup: str) -> None:
        self._stream, self._setup = stream, setup

    def prepare(self, record: Record) -> str:
        return json_line(record, self._setup)

    def write(self, record: Record, line: str) -> None:
        with writing(getattr(self._stream, "name", "the JSON lines")):
            self._stream.write(line)
            self._stream.flush()

    def close(self, complete: bool) -> None:
        """Every line is already written."""


class JsonLinesFile:
    """Never hidden, so that it can be followed, and resumed after a kill. While an earlier file
    has its name, it grows under another."""

    def __init__(self, path: Path, setup: str, earlier: Earlier) -> None:
        self._path, self._setup, self._earlier = followed(path), setup, earlier
        self._growing = earlier.path or harmless_name(self._path)
        self._has_results = earlier.path is not None
        with writing(self._growing):
            self._growing.parent.mkdir(parents=True, exist_ok=True)
            earlier.drop_failures()
            self._file = self._growing.open("ab", buffering=0)
        self._size = self._file.tell()

    def prepare(self, record: Record) -> bytes:
        if isinstance(record.result, Recalled) or self._earlier.has_line(record):
            return b""
        return json_line(record, self._setup).encode()

    def write(self, record: Record, line: bytes) -> None:
        with writing(self._growing):
            rest = line
            while rest:
                rest = rest[self._file.write(rest) :]
        self._size += len(line)
        self._has_results |= not record.error

    def close(self, complete: bool) -> None:
        with writing(self._path):
            with self._file, suppress(OSError):
                if self._file.tell() > self._size:  # A full disk leaves half a line.
                    self._file.truncate(self._size)
            if self._growing == self._path:
                return
            if complete:
                put_in_place(self._growing, self._path, complete)
            elif self._has_results:
                say_incomplete(self._path, self._growing)
            else:
                discard(self._growing)
