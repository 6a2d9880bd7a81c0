"""A line of JSON for each image, frame and problem, written as soon as the job would wait."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

import msgspec

from deployrt.jobs.resume import Earlier, Recalled
from deployrt.jobs.sinks import Gathering
from deployrt.jobs.sinks.files import followed, harmless_name, settle_grown, writing
from deployrt.jobs.text import json_text
from deployrt.results.box_rows import tidy_text
from deployrt.results.detection import DetectionResult
from deployrt.vision.record import Record

JSON_LINES_VERSION = 1

_EXPONENT = re.compile(r"e[-+]?\d+[,\]}]")


def json_line(record: Record, setup: str) -> str:
    if (line := _line_of_boxes(record, setup)) is not None:
        return line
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
    return f"{_quick_json(fields) or json_text(fields)}\n"


def _line_of_boxes(record: Record, setup: str) -> str | None:
    """The same text for the most usual record, or None for any other."""
    item, result, source = record.item, record.result, json.dumps(record.item.source or None)
    if type(result) is not DetectionResult or record.extras or "\\ud" in source:
        return None
    if (boxes := tidy_text(result)) is None:
        return None
    time = (
        ""
        if item.frame is None
        else f'"frame": {item.frame}, "seconds": {round(item.seconds, 3)}, '
    )
    last = ', "last": true' if item.last else ""
    return (
        f'{{"version": {JSON_LINES_VERSION}, "source": {source}, {time}"height": {record.size[0]}, '
        f'"width": {record.size[1]}, {boxes}, "setup": "{setup}"{last}}}\n'
    )


def _quick_json(fields: dict[str, Any]) -> str | None:
    """``json_text``'s very text in a fraction of its time, or None where the two might differ."""
    try:
        text = msgspec.json.format(msgspec.json.encode(fields), indent=0).decode("ascii")
    except (TypeError, ValueError):
        return None
    # It spells tiny and huge numbers in another way, and NaN as null.
    differs = "0.0000" in text or "null" in text or "\x7f" in text or _EXPONENT.search(text)
    return None if differs else text


class LinesStream(Gathering):
    """To stdout, a pipe, or a file that the caller has opened."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._lines: list[str] = []

    def write(self, record: Record, lines: str) -> None:
        self._lines.append(lines)

    def flush(self) -> None:
        lines, self._lines = self._lines, []
        if lines:
            with writing(getattr(self._stream, "name", "the results")):
                self._stream.write("".join(lines))
                self._stream.flush()

    def close(self, complete: bool) -> None:
        self.flush()


class JsonLinesStream(LinesStream):
    def __init__(self, stream: TextIO, setup: str) -> None:
        super().__init__(stream)
        self._setup = setup

    def prepare(self, record: Record) -> str:
        return json_line(record, self._setup)


class JsonLinesFile(Gathering):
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
        self._end = self._size = self._file.tell()  # The latter is that of its whole lines.
        self._lines: list[bytes] = []
        self._gathered_results = False

    def prepare(self, record: Record) -> bytes:
        if isinstance(record.result, Recalled) or self._earlier.has_line(record):
            return b""
        return json_line(record, self._setup).encode()

    def write(self, record: Record, line: bytes) -> None:
        self._lines.append(line)
        self._gathered_results |= not record.error

    def flush(self) -> None:
        lines, self._lines = b"".join(self._lines), []
        with writing(self._growing):
            while lines:
                written = self._file.write(lines)
                if whole := lines.rfind(b"\n", 0, written) + 1:
                    self._size = self._end + whole
                    self._has_results |= self._gathered_results
                lines, self._end = lines[written:], self._end + written

    def close(self, complete: bool) -> None:
        try:
            self.flush()
        except OSError:
            complete = False
            raise
        finally:
            self._finish(complete)

    def _finish(self, complete: bool) -> None:
        with writing(self._path), self._file, suppress(OSError):
            if self._end > self._size:  # A full disk leaves half a line.
                self._file.truncate(self._size)
        settle_grown(self._growing, self._path, complete, self._has_results)
