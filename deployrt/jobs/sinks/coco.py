"""The list that pycocotools' ``loadRes`` reads, with names added."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, TextIO

from deployrt.cache.files import staging_path
from deployrt.configs.annotations import Annotations, Id, plain_name
from deployrt.configs.labels import COCO_LABELS
from deployrt.errors import InputError, OptionError
from deployrt.jobs.sinks.files import discard, followed, holds_data, put_in_place, writing
from deployrt.jobs.text import json_text
from deployrt.log import warn_once
from deployrt.vision.record import Record

# COCO numbers its 80 classes from 1 to 90, with gaps.
_COCO_IDS = [n for n in range(1, 91) if n not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]

Rows = list[dict[str, Any]]


class CocoIds:
    """The image and category ids for COCO results: the annotations', else COCO's, else our own."""

    def __init__(
        self, images: Sequence[Path], labels: Sequence[str], annotations: Annotations | None
    ) -> None:
        self.images: dict[Path, Id] = {}
        self.categories: dict[int, Id] | None = None  # None keeps the model's class ids.
        if annotations:
            self.images = annotations.image_ids(images)
            self.categories = annotations.match(labels)
            if not self.categories:
                raise InputError(
                    f"{annotations.path} shares no class name with the model. "
                    "Name the model's classes with --labels FILE."
                )
        else:
            numbers = {path: int(path.stem) for path in images if path.stem.isdecimal()}
            if len(set(numbers.values())) == len(images):
                self.images.update(numbers)
            if list(map(plain_name, labels)) == list(map(plain_name, COCO_LABELS)):
                self.categories = dict(enumerate(_COCO_IDS))
        taken = annotations.images if annotations else self.images.values()
        self.spare = count(max((n for n in taken if isinstance(n, int)), default=0) + 1)


class CocoStream:
    def __init__(self, stream: TextIO, ids: CocoIds, name: object = None) -> None:
        self._stream, self._ids = stream, ids
        self._name = name or getattr(stream, "name", "the COCO results")
        self._before_row = "["
        self._has_results = False

    def prepare(self, record: Record) -> Rows | None:
        if record.error:  # The format has no place for it.
            return None
        found = record.result.to_dict(tidy=True).get("detections")
        if found is None:
            raise OptionError("COCO results hold boxes, and this model gives none. Use --json.")
        categories, item, rows = self._ids.categories, record.item, []
        for one in found:
            name, label, (left, top, right, bottom) = one["class"], one["label_id"], one["box"]
            if categories is not None and label not in categories:
                warn_once(f"The COCO results leave out {name!r}, which is not a category there")
                continue
            row = {
                "category_id": label if categories is None else categories[label],
                "bbox": [left, top, round(right - left, 3), round(bottom - top, 3)],
                "score": one["score"],
                "category_name": name,
                "file_name": item.source,
            }
            rows.append(row if item.frame is None else {**row, "frame": item.frame})
        return rows

    def write(self, record: Record, rows: Rows | None) -> None:
        if rows is None:
            return
        image_id = self._ids.images.get(Path(record.item.source))
        image_id = next(self._ids.spare) if image_id is None else image_id
        self._has_results = True
        if rows:
            texts = (json_text({"image_id": image_id, **row}) for row in rows)
            self._put(f"{self._before_row}\n" + ",\n".join(texts))
            self._before_row = ","

    def close(self, complete: bool) -> None:
        self._put(f"{self._before_row.strip(',')}\n]\n")
        with writing(self._name):
            self._stream.flush()

    def _put(self, text: str) -> None:
        with writing(self._name):
            self._stream.write(text)


class CocoFile(CocoStream):
    """Hidden until the list is closed."""

    def __init__(self, path: Path, ids: CocoIds) -> None:
        self._path = followed(path)
        self._staged = staging_path(self._path)
        self._is_sound = True
        with writing(path):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            super().__init__(self._staged.open("x", encoding="utf-8"), ids, path)

    def close(self, complete: bool) -> None:
        try:
            if self._is_sound and (self._has_results or not holds_data(self._path)):
                super().close(complete)
                with writing(self._name):
                    self._stream.close()
                    put_in_place(self._staged, self._path, complete)
        finally:
            with suppress(OSError):
                self._stream.close()
            discard(self._staged)

    def _put(self, text: str) -> None:
        self._is_sound = False  # For good, if the write fails part of the way.
        super()._put(text)
        self._is_sound = True
