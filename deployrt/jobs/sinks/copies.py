"""Annotated copies of images."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from deployrt.cache.files import staging_path
from deployrt.jobs.selection import Selection
from deployrt.jobs.sinks.files import discard, writing
from deployrt.log import logger
from deployrt.media.items import image_item
from deployrt.media.marks import marked
from deployrt.media.memory import is_out_of_memory
from deployrt.results.base import Result
from deployrt.vision.record import Record


class ImageCopies:
    """``prepare`` writes each under a hidden name, so that ``write`` has only to rename it."""

    def __init__(self, copies: Mapping[Path, Path]) -> None:
        self._copies = copies  # Each copy by its source, both absolute.
        self._staged: set[Path] = set()

    def prepare(self, record: Record) -> tuple[Path, Path] | None:
        if record.error or record.pixels is None or record.item.frame is not None:
            return None
        copy = self._copies[Path(record.item.source).absolute()]
        if (content := _encoded(record, copy.suffix)) is None:
            return None
        self._staged.add(staged := staging_path(copy))
        with writing(copy):  # With no fsync, which would take longer than the model.
            try:
                _write(staged, content)
            except FileNotFoundError:
                copy.parent.mkdir(parents=True, exist_ok=True)
                _write(staged, content)
        return staged, copy

    def write(self, record: Record, prepared: tuple[Path, Path] | None) -> None:
        if prepared:
            staged, copy = prepared
            with writing(copy):
                os.replace(staged, copy)
            self._staged.remove(staged)

    def close(self, complete: bool) -> None:
        while self._staged:
            discard(self._staged.pop())

    def save(self, selection: Selection, path: str, pixels: np.ndarray, result: Result) -> None:
        """Every step, for another process that has the pixels."""
        record = Record(image_item(path), result=selection.apply(result), pixels=pixels)
        try:
            self.write(record, self.prepare(record))
        finally:
            self.close(complete=True)


def _encoded(record: Record, suffix: str) -> bytes | None:
    try:
        encoded, content = cv2.imencode(suffix, record.result.plot(record.pixels))
        if encoded:
            return marked(content.tobytes(), suffix)
        room = suffix  # JPEG ends at 65,500 pixels a side.
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        room = "the memory that is left"
    logger.warning("%s is too large for %s, so it has no copy", record.item.source, room)
    return None


def _write(path: Path, content: bytes) -> None:
    """Unbuffered, which saves two of six system calls, and the wait for the GIL after each."""
    with open(path, "wb", buffering=0) as file:
        while content:
            content = content[file.write(content) :]
