"""YOLO labels and crops of what a detector finds."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2

from deployrt.cache import make_key
from deployrt.errors import OptionError
from deployrt.jobs.sinks import Sink
from deployrt.jobs.sinks.files import discard
from deployrt.jobs.sinks.own_folders import OwnFolder, file_name
from deployrt.jobs.sinks.staged import Staged, StagedFiles
from deployrt.log import logger
from deployrt.media.files import Source
from deployrt.results.detection import DetectionResult
from deployrt.results.names import class_name
from deployrt.results.yolo_labels import yolo_lines
from deployrt.vision.composite_spec import Spec
from deployrt.vision.loader import model_class
from deployrt.vision.record import Record

_CROP_NAME = re.compile(r"(.*)_\d+\.(jpg|png)", re.DOTALL)
_LONGEST_JPEG_SIDE = 65_500


class TrainingFiles(NamedTuple):
    """What is wanted in ``folder``."""

    folder: Path
    labels: bool
    crops: bool

    @classmethod
    def of(cls, folder: Path | None, labels: bool, crops: bool) -> TrainingFiles | None:
        if not (labels or crops):
            return None
        if folder is None:
            raise OptionError("save_txt and save_crops need output=, the folder to write to")
        return cls(folder, labels, crops)

    def check(self, spec: Spec) -> None:
        if (task := model_class(spec).task) != "detect":
            flag = "--save-txt" if self.labels else "--save-crops"
            raise OptionError(
                f"{flag} is for detectors, and this model's task is {task}. Use --json."
            )

    def sinks(self, sources: Sequence[Source], names: Sequence[str]) -> Iterator[Sink[Any]]:
        if self.labels:
            shared = {"classes": make_key(names)}  # Other names would change what old labels mean.
            yield YoloLabels(OwnFolder(self.folder.absolute() / "labels", sources, shared), names)
        if self.crops:
            yield Crops(OwnFolder(self.folder.absolute() / "crops", sources, {}))


class YoloLabels(StagedFiles):
    """A file for each image or frame, which is empty if nothing was found."""

    def __init__(self, folder: OwnFolder, names: Sequence[str]) -> None:
        super().__init__()
        self._folder = folder
        if names:
            lines = (" ".join(class_name(names, n).split()) or str(n) for n in range(len(names)))
            text = "".join(f"{line}\n" for line in lines).encode(errors="replace")
            self.write(None, [self.stage(str(folder.path / "classes.txt"), text)])

    def prepare(self, record: Record) -> list[Staged]:
        if (result := _detections(record)) is None:
            return []
        path = os.path.join(self._folder.path, f"{self._folder.name_of(record.item)}.txt")
        return [self.stage(path, yolo_lines(result, record.size).encode())]

    def close(self, complete: bool) -> None:
        super().close(complete)
        logger.info("Labels: %s", self._folder.path)


class Crops(StagedFiles):
    """``CLASS/NAME_1.jpg`` and so on. They take the place of an earlier run's of that image."""

    def __init__(self, folder: OwnFolder) -> None:
        super().__init__()
        self._folder = folder
        self._earlier: dict[str, set[str]] = defaultdict(set)
        for path in folder.path.glob("*/**/*"):
            inside = os.path.join(*path.relative_to(folder.path).parts[1:])
            if match := _CROP_NAME.fullmatch(inside):
                self._earlier[match[1]].add(str(path))

    def prepare(self, record: Record) -> list[Staged] | None:
        if (result := _detections(record)) is None:
            return None
        crops = result.crops(record.item.source if record.pixels is None else record.pixels)
        name, staged = self._folder.name_of(record.item), []
        for number, (crop, kind) in enumerate(zip(crops, result.class_names, strict=True), 1):
            if crop.size:
                suffix = ".jpg" if max(crop.shape) <= _LONGEST_JPEG_SIDE else ".png"
                path = os.path.join(self._folder.path, file_name(kind), f"{name}_{number}{suffix}")
                staged.append(self.stage(path, cv2.imencode(suffix, crop)[1].tobytes()))
        return staged

    def write(self, record: Any, prepared: Iterable[Staged] | None) -> None:
        if prepared is not None:
            super().write(record, prepared)
            earlier = self._earlier.pop(self._folder.name_of(record.item), set())
            for path in earlier.difference(path for _, path in prepared):
                discard(Path(path))

    def close(self, complete: bool) -> None:
        super().close(complete)
        logger.info("Crops: %s", self._folder.path)


def _detections(record: Record) -> DetectionResult | None:
    """None for a failure, and for what an earlier run has written."""
    return record.result if isinstance(record.result, DetectionResult) else None
