"""A CSV table with a row for each finding, which a spreadsheet opens without running anything."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from deployrt.jobs.sinks.files import followed, harmless_name, settle_grown, writing
from deployrt.jobs.sinks.json_lines import LinesStream
from deployrt.jobs.text import event_text, printable
from deployrt.vision.record import Record

# Version 1 of the format. A later one adds its columns last.
_BOX = ("x1", "y1", "x2", "y2")
_PLACE = ("source", "frame", "seconds", "time")
_FINDING = ("track_id", "class", "label_id", "score", *_BOX, "text", "pixels", "events", "error")
# Where Excel splits at ";", a cell starts after each. Full-width signs count in East Asia.
_BEFORE_FORMULA = re.compile(r'(?:^|;)(?=[\s"]*[-=+@\uff1d\uff0b\uff0d\uff20])')


class TableStream(LinesStream):
    def __init__(self, stream: TextIO, start: str = "") -> None:
        super().__init__(stream)
        self._lines.append(f"{start}{','.join(_PLACE + _FINDING)}\n")

    def prepare(self, record: Record) -> str:
        item, text = record.item, io.StringIO()
        seconds = None if item.frame is None else round(item.seconds, 3)
        place = [
            _cell(one) for one in (item.source, item.frame, seconds, record.extras.get("time"))
        ]
        rows = ([*place, *map(_cell, map(row.get, _FINDING))] for row in _rows(record))
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(rows)
        return text.getvalue()


class TableFile(TableStream):
    """Never hidden, so that a camera's can be read as it grows."""

    def __init__(self, path: Path) -> None:
        self._path = followed(path)
        self._growing = harmless_name(self._path)
        self._has_results = False
        with writing(self._growing):
            self._growing.parent.mkdir(parents=True, exist_ok=True)
            # Without the mark, Excel would not take it for UTF-8.
            super().__init__(self._growing.open("w", encoding="utf-8"), "\ufeff")

    def write(self, record: Record, lines: str) -> None:
        super().write(record, lines)
        self._has_results |= not record.error

    def close(self, complete: bool) -> None:
        try:
            self.flush()
        finally:
            with suppress(OSError):  # Only what a failed flush has reported.
                self._stream.close()
        settle_grown(self._growing, self._path, complete, self._has_results)


def _rows(record: Record) -> Iterator[dict[str, Any]]:
    if record.error:
        yield {"error": str(record.error)}
        return
    events: dict[int, dict[str, Any]] = {}
    for event in record.extras.get("events", ()):
        row = events.setdefault(event["track_id"], event.copy())
        row["events"] = ", ".join(filter(None, [row.get("events"), event_text(event)]))
    # Whatever its task, a result's findings are the first list in it.
    values = record.result.to_dict(tidy=True).values()
    findings = next((one for one in values if isinstance(one, list)), [])
    for finding in findings:
        box = dict(zip(_BOX, _upright(finding.get("box", ())), strict=False))
        yield events.pop(finding.get("track_id"), {}) | finding | box
    yield from events.values()  # Of tracks whose boxes are too weak to be shown.
    if not findings and record.item.frame is None:
        yield {}


def _upright(box: Any) -> Any:
    """A box as it is, or the one around the eight numbers of four corners."""
    return box if len(box) < 8 else (min(box[::2]), min(box[1::2]), max(box[::2]), max(box[1::2]))


def _cell(value: Any) -> Any:
    return _BEFORE_FORMULA.sub(r"\g<0>'", printable(value)) if isinstance(value, str) else value
