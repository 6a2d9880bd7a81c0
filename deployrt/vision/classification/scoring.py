"""A classifier's top-1 and top-5 accuracy."""

from __future__ import annotations

import copy
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from deployrt.configs.annotations import NameIndex
from deployrt.configs.textfiles import read_text
from deployrt.errors import InputError, ModelError
from deployrt.log import logger
from deployrt.media.files import IMAGE_SUFFIXES
from deployrt.ops.image.plan import Size
from deployrt.results.classification import ClassifyResult
from deployrt.results.names import class_name
from deployrt.vision.classification.decoder import ClassSettings
from deployrt.vision.scoring import Scores, some_of

_ID = re.compile("[0-9]{1,9}")


class ClassAccuracy(NamedTuple):
    name: str
    images: int
    top1: float
    top5: float | None  # None if the settings cut the lists of classes short.


class AccuracyScorer:
    def __init__(
        self, annotations: str | os.PathLike[str], labels: Sequence[str], classes: int | None
    ) -> None:
        self._path, self._labels = Path(annotations), labels
        self._unscored: list[str] = []
        self._truth = self._read_folders() if self._path.is_dir() else self._read_list()
        for name, label in self._truth:
            if classes is not None and label >= classes:
                raise InputError(
                    f"{self._path} gives {name} the class {label}, but the model's run from 0 to "
                    f"{classes - 1}"
                )
        self._results: list[list[int]] = []
        self._full_length = min(classes or len(labels) or 5, 5)

    def images(self, folder: Path) -> list[Path]:
        paths = [folder / name for name, _ in self._truth]
        if missing := [path for path in paths if not os.path.isfile(path)]:
            raise InputError(
                f"{missing[0]} is missing ({len(missing)} of the {len(paths)} images are). Give "
                f"the folder that the names in {self._path} are relative to."
            )
        return paths

    def only(self, places: Sequence[int]) -> AccuracyScorer:
        fewer = copy.copy(self)
        fewer._truth, fewer._results = [self._truth[place] for place in places], []
        return fewer

    def add(self, result: ClassifyResult, size: Size) -> None:
        self._results.append(result.label_ids[:5])

    def finish(self) -> Scores:
        images, top1, top5 = Counter[int](), Counter[int](), Counter[int]()
        for (_, label), best in zip(self._truth, self._results, strict=True):
            images[label] += 1
            top1[label] += label in best[:1]
            top5[label] += label in best
        are_full = all(len(best) >= self._full_length for best in self._results)

        def accuracy(name: str, count: int, first: int, five: int) -> ClassAccuracy:
            return ClassAccuracy(name, count, first / count, five / count if are_full else None)

        classes = tuple(
            accuracy(class_name(self._labels, label), count, top1[label], top5[label])
            for label, count in sorted(images.items())
        )
        whole = accuracy("", images.total(), top1.total(), top5.total())
        rows = [(one.name, one.images, _shown(one.top1), _shown(one.top5)) for one in classes]
        totals: list[tuple[object, ...]] = [
            ("top-1", _shown(whole.top1)),
            ("top-5", _shown(whole.top5)),
            ("scored", f"{len(classes)} classes in {images.total()} images"),
            *[("not scored", ", ".join(self._unscored))] * bool(self._unscored),
        ]
        table: list[tuple[object, ...]] = [("class", "images", "top-1", "top-5"), *rows]
        metrics = {"top1": whole.top1, "top5": whole.top5}
        return Scores(metrics, classes, tuple(self._unscored), [table, totals])

    def describe(self, settings: ClassSettings) -> dict[str, Any]:
        return {"conf": settings.conf_threshold, "topk": settings.topk}

    def _read_list(self) -> list[tuple[str, int]]:
        try:
            lines = re.split(r"\r\n?|\n", read_text(self._path))
        except ModelError as error:
            raise InputError(str(error)) from error
        truth = []
        for number, line in enumerate(lines, 1):
            match line.strip().rsplit(maxsplit=1):
                case [name, label] if _ID.fullmatch(label):
                    truth.append((name.replace("\\", "/"), int(label)))
                case [_, *_]:
                    raise InputError(
                        f"{self._path}, line {number}: a classifier is scored on lines of a file's "
                        f"name, a space and its class id, not {line[:60]!r}"
                    )
        return truth

    def _read_folders(self) -> list[tuple[str, int]]:
        names, truth = NameIndex(self._labels), []
        for folder in sorted(self._path.iterdir()):
            files = [path.relative_to(self._path) for path in sorted(folder.rglob("*"))]
            files = [path for path in files if _is_image(path)]
            by_id = not self._labels and _ID.fullmatch(folder.name)
            found = [int(folder.name)] if by_id else names.find(folder.name)
            if len(found) == 1:
                truth += [(str(path), found[0]) for path in files]
            elif files:
                self._unscored.append(folder.name)
        if not truth:
            raise InputError(
                f"{self._path} must hold a folder of images for each class, named as the model's "
                f"({some_of(self._labels) or 'by id'}), but has {some_of(self._unscored) or 'none'}"
                ". Name the model's classes in order, with --labels FILE or evaluate(labels=...)."
            )
        if self._unscored:
            logger.warning(
                "The score leaves out %d folders whose name is not that of exactly one class: %s",
                len(self._unscored),
                some_of(self._unscored),
            )
        return truth


def _shown(share: float | None) -> str:
    return "-" if share is None else f"{share:.3f}"


def _is_image(path: Path) -> bool:
    hidden = any(part.startswith(".") for part in path.parts)
    return path.suffix.lower() in IMAGE_SUFFIXES and not hidden
