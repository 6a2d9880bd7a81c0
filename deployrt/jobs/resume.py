"""What an earlier run's JSON lines say is done."""

from __future__ import annotations

import json
import os
import shutil
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from deployrt.cache.files import staged_file
from deployrt.errors import InputError, OptionError
from deployrt.jobs.sinks.files import followed, incomplete_versions
from deployrt.jobs.text import without_stand_ins
from deployrt.log import logger
from deployrt.media.items import image_item
from deployrt.results.base import Summary
from deployrt.vision.record import Record

Line = dict[str, Any]
_TRACKING_KEYS = (
    "distinct",
    "crossings",
    "crossings_by_class",
    "zones",
    "zones_by_class",
    "events",
)
_START = b'{"version": 1, "source": '


class Recalled:
    """As much of a result as its JSON line holds, which is enough for totals and COCO results."""

    def __init__(self, line: Line) -> None:
        self._line = line

    def to_dict(self, tidy: bool = False) -> Line:
        return self._line

    def summary(self) -> Summary:
        return Summary(Counter(self._line.get("counts", {})), ())


class Earlier:
    """An image with a result is done, and so is a video with its last frame. A failure is not."""

    def __init__(self) -> None:
        self.path: Path | None = None
        self._results = 0
        self._has_failures = False
        self._finished: set[str] = set()
        self._next_frames: dict[str, int] = {}  # Of each source that has a line.

    @classmethod
    def read(cls, json_lines: Path, setup: str, sources: Sequence[Path]) -> Earlier:
        """The newest of ``json_lines`` and its incomplete versions. With none, nothing is done."""
        earlier, json_lines = cls(), followed(json_lines)
        versions = filter(Path.is_file, [*incomplete_versions(json_lines), json_lines])
        earlier.path = max(versions, key=lambda path: path.stat().st_mtime_ns, default=None)
        for _, line in earlier._lines():
            if line is None:
                earlier._has_failures = True
                continue
            if line.get("setup", setup) != setup:
                raise OptionError(
                    f"{earlier.path} was made with another model, thresholds or classes, or other "
                    "frames or tracking, so it cannot be resumed. "
                    "Give the same ones, or start again without --resume."
                )
            key = _key(line["source"])
            earlier._results += 1
            earlier._next_frames[key] = line.get("frame", 0) + 1
            if "frame" not in line or line.get("last"):
                earlier._finished.add(key)
        if strangers := earlier._next_frames.keys() - set(map(_key, sources)):
            logger.warning(
                "%s keeps the lines of %d file(s) that are not among the inputs, such as %s",
                *(earlier.path, len(strangers), min(strangers)),
            )
        return earlier

    def is_done(self, source: Path) -> bool:
        return bool(self._finished) and _key(source) in self._finished

    def has_line(self, record: Record) -> bool:
        """An unfinished video runs again from its start, for the sake of its copy."""
        frame = record.item.frame
        if frame is None or record.error or not self._results:
            return False
        return frame < self._next_frames.get(_key(record.item.source), 0)

    def records(self, sources: Sequence[Path]) -> Generator[Record, None, None]:
        """The records of those sources that are done."""
        done = {_key(source): source for source in sources if self.is_done(source)}
        results = (line for _, line in self._lines() if line)
        for line in islice(results, self._results if done else 0):
            if source := done.get(_key(line["source"])):
                frame, seconds = line.get("frame"), line.get("seconds", 0.0)
                item = image_item(source)._replace(frame=frame, seconds=seconds)
                extras = {key: line[key] for key in _TRACKING_KEYS if key in line}
                yield Record(item, (line["height"], line["width"]), Recalled(line), extras=extras)

    def drop_failures(self) -> None:
        """Remove the lines of errors, which are tried again, and a line that a kill has cut."""
        if self.path and self._has_failures:
            with staged_file(self.path) as staged, staged.open("wb") as file:
                shutil.copymode(self.path, staged)
                file.writelines(text for text, line in self._lines() if line)

    def _lines(self) -> Iterator[tuple[bytes, Line | None]]:
        """Each line's text, with its fields if it is a result."""
        if self.path is None:
            return
        with self.path.open("rb") as file:
            for number, text in enumerate(file, 1):
                try:
                    line = _result_in(text)
                except (ValueError, RecursionError):
                    raise InputError(
                        f"{self.path} cannot be resumed: line {number} is not one of deployrt's "
                        "JSON lines."
                    ) from None
                yield text, line


def _result_in(text: bytes) -> Line | None:
    start = text.strip(b"\0\r\n ")[: len(_START)]  # A power cut may leave zeros.
    if not start or (not text.endswith(b"\n") and _START.startswith(start)):
        return None
    line = json.loads(text)
    if not isinstance(line, dict) or line.get("version") != 1:
        raise ValueError
    if "error" in line:
        return None
    if not (isinstance(line.get("source"), str) and {"height", "width"} <= line.keys()):
        raise ValueError
    if not isinstance(line.get("frame", 0), int):
        raise ValueError
    return line if text.endswith(b"\n") else None


def _key(source: str | Path) -> str:
    return without_stand_ins(os.path.abspath(source))
