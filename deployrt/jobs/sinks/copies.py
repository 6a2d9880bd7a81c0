"""Annotated copies of images and videos."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from deployrt.cache.files import staging_path
from deployrt.extras import require
from deployrt.jobs.selection import Selection
from deployrt.jobs.sinks.files import discard, put_in_place, writing
from deployrt.log import logger
from deployrt.media.items import image_item
from deployrt.media.marks import MARK, marked
from deployrt.media.memory import is_out_of_memory
from deployrt.media.video_writer import VideoWriter
from deployrt.results.base import Result
from deployrt.vision.record import Record


@dataclass(frozen=True)
class ImageCopies:
    copies: Mapping[Path, Path]  # Each copy by its source, both absolute.

    def prepare(self, record: Record) -> tuple[Path, bytes] | None:
        if record.error or record.pixels is None or record.item.frame is not None:
            return None
        source = record.item.source
        copy = self.copies[Path(source).absolute()]
        try:
            encoded, content = cv2.imencode(copy.suffix, record.result.plot(record.pixels))
            if encoded:
                return copy, marked(content.tobytes(), copy.suffix)
            room = copy.suffix  # JPEG ends at 65,500 pixels a side.
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            room = "the memory that is left"
        logger.warning("%s is too large for %s, so it has no copy", source, room)
        return None

    def write(self, record: Record, prepared: tuple[Path, bytes] | None) -> None:
        if prepared is None:
            return
        copy, content = prepared
        staged = staging_path(copy)
        try:
            with writing(copy):  # With no fsync, which would take longer than the model.
                copy.parent.mkdir(parents=True, exist_ok=True)
                staged.write_bytes(content)
                os.replace(staged, copy)
        except BaseException:
            discard(staged)
            raise

    def close(self, complete: bool) -> None:
        """Each copy is whole by itself."""

    def save(self, selection: Selection, path: str, pixels: np.ndarray, result: Result) -> None:
        """Both steps, for another process that has the pixels."""
        record = Record(image_item(path), result=selection.apply(result), pixels=pixels)
        self.write(record, self.prepare(record))


class VideoCopies:
    """A copy replaces an earlier one only if it reaches the end of a sound video."""

    def __init__(self, copies: Mapping[Path, Path]) -> None:
        self._copies = copies
        self._writer: VideoWriter | None = None
        self._copy = self._staged = Path()

    def prepare(self, record: Record) -> np.ndarray | None:
        if record.error or record.pixels is None or record.item.frame is None:
            return None
        return record.result.plot(record.pixels)

    def write(self, record: Record, drawn: np.ndarray | None) -> None:
        item = record.item
        if drawn is None or item.frame == 0:
            self._finish(complete=False)
        if drawn is None:
            return
        if self._writer is None:
            self._copy = self._copies[Path(item.source).absolute()]
            self._staged = staging_path(self._copy)
        with self._discarding_on_failure():
            if self._writer is None:
                self._copy.parent.mkdir(parents=True, exist_ok=True)
                self._writer = VideoWriter(self._staged, MARK)
            self._writer.write(drawn, item.seconds, item.duration)
        if item.last:
            self._finish(complete=True)

    def close(self, complete: bool) -> None:
        self._finish(complete=False)

    def _finish(self, complete: bool) -> None:
        writer, self._writer = self._writer, None
        if writer:
            with self._discarding_on_failure():
                writer.close()
                put_in_place(self._staged, self._copy, complete)

    @contextmanager
    def _discarding_on_failure(self) -> Iterator[None]:
        try:
            with writing(self._copy, require("av", None).FFmpegError):
                yield
        except BaseException:
            writer, self._writer = self._writer, None
            with suppress(Exception):
                if writer:
                    writer.close()
            discard(self._staged)
            raise
