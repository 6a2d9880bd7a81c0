"""Annotated copies of videos."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from deployrt.cache.files import staging_path
from deployrt.extras import require
from deployrt.jobs.sinks.copies import drawing_of
from deployrt.jobs.sinks.files import discard, put_in_place, writing
from deployrt.media.marks import mark_for
from deployrt.media.video_writer import Converted, VideoWriter, converted
from deployrt.vision.record import Record


class VideoCopies:
    """A copy replaces an earlier one only if it reaches the end of a sound video."""

    def __init__(self, copies: Mapping[Path, Path], tags: bool = True) -> None:
        self._copies, self._tags = copies, tags
        self._open: dict[str, _Copy] = {}  # By source.
        self._current: str | None = None  # The one whose records are being written.
        self._cameras: set[str] = set()  # Theirs interleave, and end only with the job.

    def prepare(self, record: Record) -> Converted | None:
        if record.error or record.pixels is None or record.item.frame is None:
            return None
        canvas = drawing_of(record, self._tags)
        if record.overlay:
            record.overlay(canvas)
        return converted(canvas)

    def encode(self, record: Record, drawn: Converted | None) -> None:
        """The part of ``write`` that a later video does before its turn, on its own thread."""
        item = record.item
        if drawn is None:
            return
        if item.source not in self._open:
            start = item.seconds if item.frame else 0.0  # A copy of a time range begins at once.
            path = self._copies[Path(item.source).absolute()]
            self._open[item.source] = _Copy(path, start, mark_for(item.source))
        copy = self._open[item.source]
        copy.add(drawn, item.seconds, item.duration)
        if item.last:
            copy.end()

    def write(self, record: Record, drawn: Converted | None) -> None:
        if record.item.live:
            self._cameras.add(record.item.source)
        elif record.item.source != self._current:
            self._finish(complete=False)
            self._current = record.item.source
        self.encode(record, drawn)
        if (record.error or record.item.last) and not record.item.live:
            self._finish(complete=not record.error)

    def close(self, complete: bool) -> None:
        try:
            self._finish(complete=False)
            with ExitStack() as ending:  # One that fails must not cost the others.
                for camera in self._cameras & self._open.keys():
                    ending.callback(self._open.pop(camera).put_in_place, False)
        finally:
            while self._open:  # The job never reached them.
                self._open.popitem()[1].abandon()

    def _finish(self, complete: bool) -> None:
        if self._current in self._open:
            self._open.pop(self._current).put_in_place(complete)


class _Copy:
    """Hidden until it is put in place."""

    def __init__(self, path: Path, start: float, mark: str) -> None:
        self._path, self._staged, self._start = path, staging_path(path), start
        self._mark = mark
        self._writer: VideoWriter | None = None
        self._is_abandoned = False

    def add(self, drawn: Converted, seconds: float, duration: float) -> None:
        with self._abandoning_on_failure():
            if self._writer is None:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._writer = VideoWriter(self._staged, self._mark)
            self._writer.write(drawn, seconds - self._start, duration)

    def end(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            with self._abandoning_on_failure():
                writer.close()

    def put_in_place(self, complete: bool) -> None:
        self.end()
        if not self._is_abandoned:
            with self._abandoning_on_failure():
                put_in_place(self._staged, self._path, complete)

    def abandon(self) -> None:
        writer, self._writer, self._is_abandoned = self._writer, None, True
        with suppress(Exception):
            if writer:
                writer.close()
        discard(self._staged)

    @contextmanager
    def _abandoning_on_failure(self) -> Iterator[None]:
        try:
            with writing(self._path, require("av", None).FFmpegError):
                yield
        except BaseException:
            self.abandon()
            raise
