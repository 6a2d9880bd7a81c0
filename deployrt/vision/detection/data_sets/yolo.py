"""Finding the images, labels and class names of a YOLO data set."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from deployrt.configs.annotations import AnnotatedImage, Annotations, Id, TrueBox
from deployrt.configs.image_names import composed
from deployrt.configs.labels import as_labels, read_labels
from deployrt.configs.textfiles import read_text, read_yaml
from deployrt.errors import InputError
from deployrt.log import logger
from deployrt.vision.detection.data_sets.listing import files_in
from deployrt.vision.detection.data_sets.yolo_rows import read_rows

YAML_NAMES = ("data.yaml", "data.yml", "dataset.yaml")

_NAME_FILES = ("classes.txt", "obj.names", "_darknet.labels", *YAML_NAMES)
# Text files that tools put among the labels.
_NO_LABELS = re.compile(r"(classes|labels|train|val|valid|test|readme.*)\.txt", re.IGNORECASE)


def read_yolo_yaml(path: Path, folder: Path | None, labels: Sequence[str]) -> Annotations:
    """Its ``val`` images, or those in a ``folder`` that is none of them. Nothing is downloaded."""
    document = _document(path)
    try:
        places = _val_places(path, document)
    except InputError:
        if folder is None:
            raise
        places = []
    if folder and not (places and all(one.is_relative_to(_whole(folder)) for one in places)):
        places = [_whole(folder)]
    pairs: dict[Path, Path | None] = {}
    for place in places:
        if place.is_dir():
            own = _swapped(place, "images", "labels")
            pairs |= _pairs(place, own if own.is_dir() else place)
        else:
            pairs |= {image: _label_of(image) for image in _listed_images(place, path)}
    return _annotations(path, pairs, path, labels)


def read_label_folder(folder: Path, images: Path | None, labels: Sequence[str]) -> Annotations:
    whole = _whole(folder)
    if images is None and (whole / "labels").is_dir() and (whole / "images").is_dir():
        whole /= "labels"
    if images is None:
        images = beside if (beside := _swapped(whole, "labels", "images")).is_dir() else whole
    # Above the folder that is named "labels" lies the data set's own.
    homes = [whole, *whole.parents[: 2 if whole.parent.name == "labels" else 1]]
    if whole.name == "labels" and whole.parent.name in ("train", "valid", "val", "test"):
        homes.append(whole.parents[1])
    named = (home / name for home in homes for name in _NAME_FILES)
    return _annotations(
        folder, _pairs(images, whole), next(filter(Path.is_file, named), None), labels
    )


def _annotations(
    path: Path, pairs: dict[Path, Path | None], names_file: Path | None, labels: Sequence[str]
) -> Annotations:
    names, joints = _classes(names_file) if names_file else ((), None)
    boxes: list[TrueBox] = []
    for number, label_file in enumerate(pairs.values()):
        if label_file:
            boxes += read_rows(label_file, number, len(names), joints)
    if boxes and (bare := [image for image, label_file in pairs.items() if not label_file]):
        logger.warning(
            "%d of %d images have no label file, and count as showing nothing, such as %s",
            *(len(bare), len(pairs), bare[0]),
        )
    categories: dict[Id, str] = dict(enumerate(names))
    if boxes and not names:
        logger.warning(
            "%s comes with no class names, so its class numbers are taken for the model's. "
            "If they differ, list its names in a classes.txt among the labels.",
            path,
        )
        used = sorted({int(box.category_id) for box in boxes})
        categories = {n: labels[n] if n < len(labels) else str(n) for n in used}
    elif names_file != path:
        logger.info("The labels' class names are those in %s", names_file)
    images: dict[Id, AnnotatedImage] = {
        number: AnnotatedImage(image.name, None) for number, image in enumerate(pairs)
    }
    return Annotations(
        path, images, categories, boxes, [*pairs], is_relative=True, has_models_ids=not names
    )


def _document(path: Path) -> dict[str, Any]:
    document = read_yaml(path)
    if not isinstance(document, dict):
        raise InputError(f"{path} is not a YOLO data set's file, which has val: and names:")
    return document


def _classes(path: Path) -> tuple[tuple[str, ...], tuple[int, int] | None]:
    """The names, and the number of joints with that of each one's values."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        return read_labels(path), None
    document = _document(path)
    names = as_labels(document["names"], path) if document.get("names") else ()
    if not (shape := document.get("kpt_shape")):
        return names, None
    if not (
        isinstance(shape, list) and re.fullmatch(r"[1-9]\d{0,4} [23]", " ".join(map(str, shape)))
    ):
        raise InputError(f"kpt_shape in {path} must be [JOINTS, 2] or [JOINTS, 3]")
    return names, (int(shape[0]), int(shape[1]))


def _val_places(path: Path, document: dict[str, Any]) -> list[Path]:
    entries = document.get("val") or document.get("valid") or document.get("validation")
    entries = entries if isinstance(entries, list) else [entries]
    root = document.get("path") or "."
    if not all(isinstance(one, str) for one in (*entries, root)):
        raise InputError(f"{path} has no val: that names its images. Add one, or give --images.")
    # Its path: is often that of another machine, and Roboflow starts each entry with "../".
    roots = [path.parent / _as_path(root), path.parent, _as_path(root)]
    places = []
    for entry in map(_as_path, entries):
        bare = Path(*(part for part in entry.parts if part != ".."))
        choices = [_whole(base / one) for one in (entry, bare) for base in roots[:2]]
        if not (found := next(filter(os.path.exists, [*choices, _whole(roots[2] / entry)]), None)):
            raise InputError(
                f"The images that {path} names are not at {choices[0]}. "
                "Correct its path: or val:, or give --images."
            )
        places.append(found)
    return places


def _listed_images(listing: Path, yaml: Path) -> Iterable[Path]:
    for line in filter(None, map(str.strip, read_text(listing).splitlines())):
        choices = [_whole(base / _as_path(line)) for base in (listing.parent, yaml.parent, Path())]
        if not (found := next(filter(os.path.isfile, choices), None)):
            raise InputError(f"{listing} lists {line}, which is not at {choices[0]}.")
        yield found


def _label_of(image: Path) -> Path | None:
    choices = (one.with_suffix(".txt") for one in (_swapped(image, "images", "labels"), image))
    return next(filter(os.path.isfile, choices), None)


def _pairs(images: Path, labels: Path) -> dict[Path, Path | None]:
    """Each image's label file. A score without a label file's image would pass for the real one."""

    def key(path: Path, folder: Path) -> str:
        return composed(str(path.relative_to(folder).with_suffix("")))

    files = {key(one, labels): one for one in files_in(labels, {".txt"})}
    pairs = {image: files.get(key(image, images)) for image in files_in(images)}
    if not pairs:
        raise InputError(f"No image was found in {images}. Give their folder with --images.")
    unused = sorted(set(files.values()).difference(pairs.values()))
    if lost := [one for one in unused if not _NO_LABELS.fullmatch(one.name)]:
        raise InputError(
            f"{len(lost)} label files in {labels} have no image of their name in {images}, such as "
            f"{lost[0].relative_to(labels)}. Give the folders that belong together."
        )
    return pairs


def _swapped(path: Path, old: str, new: str) -> Path:
    """With the last folder of one name replaced."""
    parts = [*reversed(path.parts)]
    if old in parts:
        parts[parts.index(old)] = new
    return Path(*reversed(parts))


def _as_path(text: str) -> Path:
    return Path(os.path.expanduser(text.replace("\\", "/")))


def _whole(path: Path) -> Path:
    """Links are not followed, since a linked folder of images has its labels beside the link."""
    return Path(os.path.abspath(path))
