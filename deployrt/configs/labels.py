"""Class names: reading them from files, and those of the COCO data set."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from reprlib import repr as shortened
from typing import Any

from deployrt.configs.textfiles import read_text, read_yaml
from deployrt.errors import ModelError, OptionError

Labels = Sequence[str] | str | os.PathLike[str]

MAX_CLASSES = 100_000

COCO_LABELS = (
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat",
    "traffic light", "fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog",
    "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "backpack", "umbrella",
    "handbag", "tie", "suitcase", "frisbee", "skis", "snowboard", "sports ball", "kite",
    "baseball bat", "baseball glove", "skateboard", "surfboard", "tennis racket", "bottle",
    "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple", "sandwich", "orange",
    "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch", "potted plant",
    "bed", "dining table", "toilet", "tv", "laptop", "mouse", "remote", "keyboard", "cell phone",
    "microwave", "oven", "toaster", "sink", "refrigerator", "book", "clock", "vase", "scissors",
    "teddy bear", "hair drier", "toothbrush",
)  # fmt: skip

# By COCO's own category ids, which start at 1 and have gaps.
_UNUSED_IDS = (0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
COCO_CATEGORIES = tuple(
    "N/A" if id in _UNUSED_IDS else COCO_LABELS[id - sum(gap < id for gap in _UNUSED_IDS)]
    for id in range(91)
)

_NAME_KEYS = ("label_list", "names", "id2label", "labels", "classes")
_NUMBERED = re.compile(r"([0-9]{1,9})(?:\s*[:,;]\s*|\s+)(\S.*)")


def given_labels(labels: Labels) -> tuple[str, ...]:
    """The value of a ``labels=`` argument: the names, or a file of them."""
    if isinstance(labels, str | os.PathLike):
        return read_labels(labels)
    if not isinstance(labels, list | tuple) or not all(isinstance(each, str) for each in labels):
        raise OptionError("labels must be a list of class names, or the path of a file of them")
    return tuple(labels)


def read_labels(path: str | os.PathLike[str]) -> tuple[str, ...]:
    """Class names by id, from a text file with one on each line, or from YAML or JSON."""
    suffix = Path(path).suffix.lower()
    if suffix in (".yml", ".yaml"):
        names = _find_names(read_yaml(path))
    elif suffix == ".json":
        names = _find_names(_read_json(path))
    else:
        names = _read_lines(path)
    labels = as_labels(names, path)
    if not labels:
        raise ModelError(f"{path} holds no class names")
    return labels


def as_labels(names: Any, path: str | os.PathLike[str]) -> tuple[str, ...]:
    """Class names from a list, or a mapping of ids. A missing id is named by its number."""
    if isinstance(names, dict):
        if not all(re.fullmatch("[0-9]{1,9}", key) for key in names):
            raise ModelError(
                f"{path} has no class names: expected a list, a mapping from ids to names, or one "
                f"of those under {' or '.join(_NAME_KEYS)}"
            )
        by_id = {int(key): name for key, name in names.items()}
        count = min(max(by_id, default=-1), MAX_CLASSES) + 1
        names = [by_id.get(label, str(label)) for label in range(count)]
    if not isinstance(names, list):
        raise ModelError(f"The class names in {path} must be a list, not {shortened(names)}")
    if len(names) > MAX_CLASSES:
        raise ModelError(f"{path} has more than the limit of {MAX_CLASSES:,} classes")
    for label, name in enumerate(names):
        if not isinstance(name, str):
            raise ModelError(
                f"The name of class {label} in {path} is {shortened(name)}, not text. "
                "Put it in quotes."
            )
    return tuple(names)


def _find_names(document: Any) -> Any:
    keys = [key for key in _NAME_KEYS if key in document] if isinstance(document, dict) else []
    return document[keys[0]] if keys else document


def _read_json(path: str | os.PathLike[str]) -> Any:
    try:
        return json.loads(read_text(path), parse_int=str, parse_float=str, parse_constant=str)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} is not valid JSON: {error}") from None


def _read_lines(path: str | os.PathLike[str]) -> list[str]:
    lines = (line.strip() for line in re.findall(r"[^\r\n]+", read_text(path)))
    names = [line for line in lines if line and not line.startswith("# ")]
    # "0 person", "1 bicycle": the numbers are ids only if they count up from 0 on every line.
    bare = []
    for label, name in enumerate(names):
        match = _NUMBERED.fullmatch(name)
        if not match or int(match[1]) != label:
            return names
        bare.append(match[2])
    return bare if len(bare) > 1 else names
