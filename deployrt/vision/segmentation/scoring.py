"""The mean IoU of label maps."""

from __future__ import annotations

import copy
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from deployrt.errors import InputError
from deployrt.ops.image.plan import Size
from deployrt.results.names import class_name
from deployrt.results.segmentation import SegmentationResult
from deployrt.vision.scoring import Scores
from deployrt.vision.segmentation.truth import find_images, list_maps, read_map

_IDS = 2**16


class ClassOverlap(NamedTuple):
    name: str
    label_id: int
    pixels: int  # In the truth.
    predicted: int
    right: int
    iou: float


class OverlapScorer:
    """Counts pixels over all images. ``classes`` is 0 if the model does not tell."""

    def __init__(
        self, annotations: str | os.PathLike[str], labels: Sequence[str], classes: int
    ) -> None:
        self._maps, self._labels, self._classes = list_maps(Path(annotations)), labels, classes
        self._ignored = (255, _IDS - 1) if classes < 256 else (_IDS - 1,)
        self._counts = np.zeros((3, _IDS), np.int64)  # As in ClassOverlap.
        self._added = 0
        self._read(self._maps[0][1])  # The wrong kind of file shows before a backend starts.

    def images(self, folder: Path) -> list[Path]:
        return find_images(folder.parent if folder.is_file() else folder, self._maps)

    def only(self, places: Sequence[int]) -> OverlapScorer:
        twin = copy.copy(self)
        twin._maps = [self._maps[place] for place in places]
        twin._counts, twin._added = np.zeros_like(self._counts), 0
        return twin

    def add(self, result: SegmentationResult, size: Size) -> None:
        path = self._maps[self._added][1]
        (truth, counted), found = self._read(path), result.label_map_array
        if truth.shape != found.shape:
            raise InputError(
                f"{path} is {list(truth.shape)} (height, width), but its image is {list(size)}"
            )
        truth, found = truth[counted], found[counted]
        for counts, ids in zip(self._counts, (truth, found, truth[truth == found]), strict=True):
            counts += np.bincount(ids, minlength=_IDS)
        self._added += 1

    def finish(self) -> Scores:
        seen = np.flatnonzero(self._counts.any(axis=0)).tolist()
        classes = tuple(map(self._overlap, seen))
        if not classes:
            raise InputError("Every pixel of the label maps is 255, which marks those to ignore")
        miou = float(np.mean([one.iou for one in classes]))
        accuracy = sum(one.right for one in classes) / sum(one.pixels for one in classes)
        rows = [(one.name, one.pixels, f"{one.iou:.3f}") for one in classes]
        table: list[tuple[object, ...]] = [("class", "pixels", "IoU"), *rows]
        totals: list[tuple[object, ...]] = [
            ("mIoU", f"{miou:.3f}"),
            ("pixel accuracy", f"{accuracy:.3f}"),
            ("scored", f"{len(classes)} classes in {self._added} images"),
        ]
        return Scores({"miou": miou, "pixel_accuracy": accuracy}, classes, (), [table, totals])

    def describe(self, settings: Any) -> dict[str, Any]:
        return {}

    def _overlap(self, label: int) -> ClassOverlap:
        pixels, predicted, right = self._counts[:, label].tolist()
        iou = right / (pixels + predicted - right)
        return ClassOverlap(class_name(self._labels, label), label, pixels, predicted, right, iou)

    def _read(self, path: Path) -> tuple[np.ndarray, np.ndarray]:
        """The ids, and which pixels count."""
        truth = read_map(path).astype(np.uint16)
        counted = ~np.isin(truth, self._ignored)
        highest = int(truth.max(initial=0, where=counted))
        if self._classes and highest >= self._classes:
            raise InputError(
                f"{path} holds the class {highest}, but the model's run from 0 to "
                f"{self._classes - 1}. Use the ids that it was trained on, and 255 to ignore."
            )
        return truth, counted
