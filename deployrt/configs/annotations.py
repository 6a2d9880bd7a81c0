"""Reading COCO annotations, and telling which of their categories a model's classes mean."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from deployrt.configs.image_names import composed, find_files, find_names
from deployrt.errors import InputError

MAX_ANNOTATION_BYTES = 2 << 30  # COCO's train2017 file has 0.45 GiB.

T = TypeVar("T")
Id = int | str

# Pascal VOC's and Darknet's words for COCO's classes.
_SYNONYMS = {
    "aeroplane": "airplane",
    "motorbike": "motorcycle",
    "sofa": "couch",
    "tvmonitor": "tv",
    "hairdryer": "hairdrier",
}


class AnnotatedImage(NamedTuple):
    file_name: str
    size: tuple[int, int] | None  # Height and width, where the file gives them.


class TrueBox(NamedTuple):
    image_id: Id
    category_id: Id
    bbox: list[float]  # Left, top, width, height.
    area: float
    iscrowd: int
    # As COCO has them. They are checked only for a model that finds such things.
    segmentation: Any = None
    keypoints: Any = None

    def scaled(self, size: tuple[int, int]) -> TrueBox:
        """From parts of an image's height and width to its pixels."""

        def times(values: list[float], *factors: int) -> list[float]:
            return [value * factor for value, factor in zip(values, cycle(factors))]

        height, width = size
        return self._replace(
            bbox=times(self.bbox, width, height),
            area=self.area * width * height,
            segmentation=[times(one, width, height) for one in self.segmentation or ()],
            keypoints=times(self.keypoints or [], width, height, 1),
        )


@dataclass(frozen=True)
class Annotations:
    path: Path
    images: dict[Id, AnnotatedImage]
    categories: dict[Id, str]
    boxes: list[TrueBox]
    files: list[Path] | None = None  # Each image's, where reading the annotations has found them.
    is_relative: bool = False  # Whether the boxes are yet to be ``scaled``.
    has_models_ids: bool = False  # Whether the categories have no names but the model's.

    def match(self, labels: Sequence[str]) -> dict[int, Id]:
        """The category that has each class's name. Classes that have none are left out."""
        if self.has_models_ids:
            known = (int(one) for one in self.categories)
            return {one: one for one in known if one < len(labels) or not labels}
        in_use = {box.category_id for box in self.boxes}
        ids = list(self.categories)
        names = NameIndex(self.categories.values())
        matches = {}
        for label_id, label in enumerate(labels):
            found = [ids[place] for place in names.find(label)]
            # Roboflow adds an unused parent category, often with its child's name.
            found = [category for category in found if category in in_use] or found[:1]
            if len(found) > 1:
                raise InputError(
                    f"{self.path}: the class {label!r} could be any of the categories {found}. "
                    "Give them different names, or merge them."
                )
            if found:
                matches[label_id] = found[0]
        return matches

    def only(self, places: Sequence[int]) -> Annotations:
        """With these of the images, in this order."""
        ids = list(self.images)
        images = {ids[place]: self.images[ids[place]] for place in places}
        boxes = [box for box in self.boxes if box.image_id in images]
        files = self.files and [self.files[place] for place in places]
        return replace(self, images=images, boxes=boxes, files=files)

    def image_paths(self, folder: Path) -> list[Path]:
        """Every annotated image's file. A score over fewer would pass for the real one."""
        names = [image.file_name for image in self.images.values()]
        return find_files(names, folder, self.path) if self.files is None else self.files

    def image_ids(self, paths: Sequence[Path]) -> dict[Path, Id]:
        """The id of the annotated image that each file is."""
        ids = list(self.images)
        places = find_names(paths, [image.file_name for image in self.images.values()], self.path)
        return {path: ids[place] for path, place in zip(paths, places, strict=True)}


class NameIndex:
    """Finds class names as they are spelled or, failing that, as people also spell them."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact: dict[str, list[int]] = {}
        self._loose: dict[str, list[int]] = {}
        for place, name in enumerate(names):
            self._exact.setdefault(composed(name), []).append(place)
            self._loose.setdefault(plain_name(name), []).append(place)

    def find(self, name: str) -> list[int]:
        return self._exact.get(composed(name)) or self._loose.get(plain_name(name), [])


def plain_name(name: str) -> str:
    """The same text for "Potted_Plant" and "potted plant", and for "sofa" and "couch"."""
    joined = re.sub(r"[\s_-]+", "", composed(composed(name).casefold()))
    return _SYNONYMS.get(joined, joined)


def read_annotations(path: str | os.PathLike[str]) -> Annotations:
    """Read the boxes of a COCO ``instances`` file."""
    path = Path(path)
    document = _read_json(path)

    def section(key: str, read: Callable[[dict[str, Any]], T]) -> list[T]:
        entries = document.get(key) if isinstance(document, dict) else None
        if not isinstance(entries, list):
            raise InputError(
                f'{path} has no "{key}" list. COCO annotations have "images", "annotations" '
                'and "categories".'
            )
        parsed = []
        for place, entry in enumerate(entries):
            try:
                if not isinstance(entry, dict):
                    raise ValueError("it is not an object")
                parsed.append(read(entry))
            except (KeyError, TypeError, ValueError, OverflowError) as error:
                problem = f"it has no {error}" if isinstance(error, KeyError) else error
                raise InputError(f"{path}: cannot use {key}[{place}]: {problem}.") from error
        return parsed

    def table(key: str, read: Callable[[dict[str, Any]], T]) -> dict[Id, T]:
        found: dict[Id, T] = {}
        for entry_id, value in section(key, lambda entry: (_id(entry["id"]), read(entry))):
            if found.setdefault(entry_id, value) != value:
                raise InputError(f"{path}: two different {key} have the id {entry_id!r}.")
        return found

    images = table("images", _image)
    categories = table("categories", lambda entry: _text(entry, "name"))
    boxes = section("annotations", lambda entry: _box(entry, images, categories))
    return Annotations(path, images, categories, boxes)


def _read_json(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_ANNOTATION_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_ANNOTATION_BYTES:,} bytes.")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        return json.loads(content)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not Unicode text ({error}). Save it as UTF-8.") from error
    except RecursionError as error:
        raise InputError(f"{path} nests too deeply to be COCO annotations.") from error
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error


def _id(value: object) -> Id:
    """Tools write one id as 7, 7.0 or "7"."""
    if isinstance(value, str):
        return int(value) if re.fullmatch(r"0|[1-9][0-9]{0,18}", value) else value
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise ValueError(f"{value!r} is not an id")


def _text(entry: dict[str, Any], key: str) -> str:
    if not isinstance(entry[key], str | int):
        raise ValueError(f"its {key} is not text")
    return str(entry[key])


def _image(entry: dict[str, Any]) -> AnnotatedImage:
    height, width = (int(float(entry.get(side) or 0)) for side in ("height", "width"))
    size = (height, width) if height and width else None
    return AnnotatedImage(_text(entry, "file_name").replace("\\", "/"), size)


def _box(
    entry: dict[str, Any], images: dict[Id, AnnotatedImage], categories: dict[Id, str]
) -> TrueBox:
    image_id, category_id = _id(entry["image_id"]), _id(entry["category_id"])
    if image_id not in images:
        raise ValueError(f"no image has the id {image_id!r}")
    if category_id not in categories:
        raise ValueError(f"no category has the id {category_id!r}")
    bbox = [float(value) for value in entry["bbox"]] if isinstance(entry["bbox"], list) else []
    if len(bbox) != 4 or not all(map(math.isfinite, bbox)) or min(bbox[2:]) < 0:
        raise ValueError("its bbox is not [left, top, width, height]")
    area = float(entry.get("area") or 0)
    area = area if 0 < area < math.inf else bbox[2] * bbox[3]
    is_crowd = int(bool(int(entry.get("iscrowd") or 0)))
    shapes = entry.get("segmentation") or None, entry.get("keypoints") or None
    return TrueBox(image_id, category_id, bbox, area, is_crowd, *shapes)
