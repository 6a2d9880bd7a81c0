"""Annotated copies of images."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from deployrt.jobs.selection import Selection
from deployrt.jobs.sinks.staged import Staged, StagedFiles
from deployrt.log import logger
from deployrt.media.items import image_item
from deployrt.media.marks import marked, marks_for
from deployrt.media.memory import is_out_of_memory
from deployrt.results.base import Result
from deployrt.results.classification import ClassifyResult
from deployrt.vision.record import Record


class ImageCopies(StagedFiles):
    def __init__(self, copies: Mapping[Path, Path], tags: bool = True) -> None:
        """``copies`` has each copy by its source, both absolute."""
        super().__init__()
        self._copies = {str(source): (str(copy), copy.suffix) for source, copy in copies.items()}
        self._marks = marks_for(self._copies)
        self._working_folder, self._tags = os.getcwd(), tags

    def prepare(self, record: Record) -> list[Staged]:
        if record.error or record.pixels is None or record.item.frame is not None:
            return []
        source = os.path.join(self._working_folder, record.item.source)
        copy, suffix = self._copies[source]
        if (content := self._encoded(record, suffix)) is None:
            return []
        return [self.stage(copy, marked(content, suffix, self._marks[source]))]

    def save(self, selection: Selection, path: str, pixels: np.ndarray, result: Result) -> None:
        """Every step, for another process that has the pixels."""
        record = Record(image_item(path), result=selection.apply(result), pixels=pixels)
        try:
            self.write(record, self.prepare(record))
        finally:
            self.close(complete=True)

    def _encoded(self, record: Record, suffix: str) -> memoryview | None:
        try:
            encoded, content = cv2.imencode(suffix, drawing_of(record, self._tags))
            if encoded:
                return content.ravel().data
            room = suffix  # JPEG ends at 65,500 pixels a side.
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            room = "the memory that is left"
        logger.warning("%s is too large for %s, so it has no copy", record.item.source, room)
        return None


def drawing_of(record: Record, tags: bool) -> np.ndarray:
    """A classifier's drawing is nothing but its tags, so they stay."""
    result: Any = record.result
    is_whole = tags or isinstance(result, ClassifyResult)
    return result.plot(record.pixels) if is_whole else result.plot(record.pixels, tags=False)
