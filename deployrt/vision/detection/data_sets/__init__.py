"""Telling which form a detector's annotations have, and reading them."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from deployrt.configs.annotations import Annotations, read_annotations
from deployrt.errors import InputError, ModelError
from deployrt.vision.detection.data_sets.listing import files_in
from deployrt.vision.detection.data_sets.voc import read_voc
from deployrt.vision.detection.data_sets.yolo import YAML_NAMES, read_label_folder, read_yolo_yaml


def read_data_set(path: Path, images: Path | None, labels: Sequence[str]) -> Annotations:
    """COCO's JSON, a YOLO ``data.yaml`` or folder of labels, or Pascal VOC's XML.

    ``images`` is their folder, which all but COCO's form can do without. ``labels`` are the
    model's class names, for YOLO labels that come with none.
    """
    try:
        if os.path.isdir(path):
            return _read_folder(path, images, labels)
        if path.suffix.lower() in (".yaml", ".yml"):
            return read_yolo_yaml(path, images, labels)
        if path.suffix.lower() == ".xml" or "ImageSets" in path.absolute().parts[-3:-1]:
            return read_voc(path, images)
    except ModelError as error:  # From the readers of text, which mostly serve models.
        raise InputError(str(error)) from error
    try:
        return read_annotations(path)
    except InputError as error:
        if path.suffix.lower() != ".txt":
            raise
        raise InputError(f"{error} For YOLO labels, give their folder or the data.yaml.") from error


def _read_folder(folder: Path, images: Path | None, labels: Sequence[str]) -> Annotations:
    if own := [folder / name for name in YAML_NAMES if (folder / name).is_file()]:
        return read_yolo_yaml(own[0], images, labels)
    kinds = Counter(path.suffix.lower() for path in files_in(folder, {".xml", ".txt"}))
    if not kinds:
        raise InputError(
            f"{folder} holds no YOLO labels (.txt) and no VOC annotations (.xml). "
            "For COCO's form, give the JSON file itself."
        )
    if kinds[".xml"] >= kinds[".txt"] or (kinds[".xml"] and (folder / "ImageSets").is_dir()):
        return read_voc(folder, images)
    return read_label_folder(folder, images, labels)
