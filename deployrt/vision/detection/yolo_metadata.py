"""What Ultralytics' exporters record about a model. Every value is the text of a Python literal."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from deployrt.configs.textfiles import read_yaml
from deployrt.errors import OptionError
from deployrt.formats.onnx.source import HOLDS_NMS
from deployrt.formats.wts.source import as_size
from deployrt.log import warn_once
from deployrt.vision.clues import Clues

MAX_VALUE_CHARACTERS = 1 << 20  # The names of about 40,000 classes.
_YAML_KEYS = ("task", "names", "stride", "head", "description", "kpt_shape", "end2end")


@dataclass(frozen=True)
class YoloMetadata:
    task: str  # Empty for YOLOv5's own exporter, which records none.
    names: tuple[str, ...]
    size: tuple[int, int] | None
    stride: int | None
    has_final_rows: bool
    is_transformer: bool
    point_shape: tuple[int, int] | None  # The number of keypoints, and of each one's values.


def read_metadata(clues: Clues) -> YoloMetadata:
    return parse_metadata({**_from_yaml(clues), **clues.metadata}, clues.name)


def _from_yaml(clues: Clues) -> dict[str, str]:
    """Paddle's format has no room for metadata, so Ultralytics writes it to a file of its own."""
    if clues.format != "paddle" or clues.folder is None:
        return {}
    folder = clues.folder.parent if clues.folder.name == "inference_model" else clues.folder
    path = folder / "metadata.yaml"
    document = read_yaml(path) if path.is_file() else None
    if not isinstance(document, dict):
        return {}
    entries = {key: str(document[key]) for key in _YAML_KEYS if key in document}
    return entries | {"imgsz": str(document.get("imgsz")).replace("'", "")}


def parse_metadata(entries: Mapping[str, str], model_name: str) -> YoloMetadata:
    names = _names(_literal(entries.get("names")))
    if "names" in entries and not names:
        warn_once(f"{model_name}: its class names cannot be read. Pass them as labels=.")
    size = point_shape = None
    with suppress(OptionError):
        size = as_size(_literal(entries.get("imgsz")))
    with suppress(OptionError):
        point_shape = as_point_shape(_literal(entries.get("kpt_shape")))
    stride, arguments = _literal(entries.get("stride")), _literal(entries.get("args"))
    exported_with_nms = isinstance(arguments, dict) and arguments.get("nms") is True
    # The description goes on to name the training data, which may be called anything.
    kind = entries.get("head", "") + entries.get("description", "").partition(" model")[0]
    return YoloMetadata(
        entries.get("task", ""),
        names,
        size,
        stride if isinstance(stride, int) and stride > 0 else None,
        exported_with_nms or "True" in (entries.get("end2end"), entries.get(HOLDS_NMS)),
        "rtdetr" in kind.lower().replace("-", ""),
        point_shape,
    )


def as_point_shape(value: Any) -> tuple[int, int] | None:
    match value:
        case None:
            return None
        case (Integral() as points, 2 | 3 as values) if int(points) > 0:
            return int(points), int(values)
    raise OptionError(f"kpt_shape must be a number of points and then 2 or 3, not {value!r:.60}")


def _literal(text: str | None) -> Any:
    if text is None or len(text) > MAX_VALUE_CHARACTERS:
        return None
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None


def _names(table: Any) -> tuple[str, ...]:
    if isinstance(table, dict):
        by_id = {str(key): name for key, name in table.items()}
        table = [by_id.get(str(index)) for index in range(len(by_id))]
    if not isinstance(table, list | tuple) or None in table:
        return ()
    return tuple(map(str, table))
