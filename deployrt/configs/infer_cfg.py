"""PaddleDetection's ``infer_cfg.yml``."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, field
from reprlib import repr as shortened
from typing import Any

from deployrt.configs.labels import as_labels
from deployrt.configs.static_steps import is_static, modernised
from deployrt.configs.textfiles import read_yaml, typed
from deployrt.errors import ModelError, OptionError
from deployrt.ops.image import values
from deployrt.ops.image.preprocessing import Preprocessing

# PaddleDetection's name for each step, and ours.
_STEP_NAMES = {
    "Resize": "Resize",
    "NormalizeImage": "NormalizeImage",
    "Permute": "Permute",
    "PadStride": "PadStride",
    "Pad": "Pad",
    "LetterBoxResize": "LetterBoxResize",
    "WarpAffine": "WarpAffine",
    "Resize_Mult32": "ResizeMult32",
}
# Exported along with a step, but used in training only.
_TRAINING_SETTINGS = {"WarpAffine": ("scale", "shift", "down_ratio")}


@dataclass(frozen=True)
class InferConfig:
    """What the file says. Where the graph holds NMS settings, they outrank ``nms``."""

    arch: str
    preprocessing: Preprocessing
    labels: tuple[str, ...] = ()
    draw_threshold: float = 0.5
    nms: dict[str, Any] = field(default_factory=dict)
    fpn_stride: tuple[int, ...] = ()
    mask: bool = False


def read_infer_cfg(path: str | os.PathLike[str]) -> InferConfig:
    """Read and check the file. Every fault is a ModelError that names it."""
    document = read_yaml(path)
    if not isinstance(document, dict) or "Preprocess" not in document:
        _refuse_paddlex_task(document, path)
        raise ModelError(
            f"{path} has no Preprocess section, so it is not an infer_cfg.yml. "
            "Use the file that PaddleDetection exported beside the model."
        )
    if str(document.get("metric")).startswith("KeyPoint"):
        raise ModelError(
            f"{path} describes a keypoint model, which deployrt cannot decode. "
            "deployrt.Runtime runs it as a bare network."
        )
    names = document.pop("label_list", "")
    labels = () if typed(names) is None else as_labels(names, path)
    settings = typed(document)
    try:
        return InferConfig(
            arch=str(_of_type(settings, "arch", str, "")),
            preprocessing=_read_steps(settings),
            labels=labels,
            draw_threshold=_draw_threshold(settings.get("draw_threshold", 0.5)),
            nms=_of_type(settings, "NMS", dict, {}),
            fpn_stride=tuple(
                values.whole("fpn_stride", stride)
                for stride in _of_type(settings, "fpn_stride", list, [])
            ),
            mask=values.flag("mask", settings.get("mask", False)),
        )
    except OptionError as error:
        raise ModelError(f"{path}: {error}") from None


def _refuse_paddlex_task(document: Any, path: str | os.PathLike[str]) -> None:
    """PaddleX gives the files of all its tasks the same names."""
    with suppress(KeyError, TypeError):
        name = shortened(document["Global"]["model_name"])
        raise ModelError(
            f"{path} has no Preprocess section: it describes PaddleX's {name}, which is not a "
            "detector. deployrt.load picks the class for the tasks that deployrt has, and "
            "deployrt.Runtime runs any other as a bare network."
        )


def _read_steps(settings: dict[str, Any]) -> Preprocessing:
    entries = _of_type(settings, "Preprocess", list, [])
    if not entries:
        raise OptionError("Preprocess lists no steps. The file may be cut short.")
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, dict) or not isinstance(entry.get("type"), str):
            raise OptionError(f"Preprocess step {number} has no type: {shortened(entry)}")
    if is_static(entries):
        entries = modernised(entries, _of_type(settings, "arch", str, ""))
    steps = []
    for number, entry in enumerate(entries, 1):
        name = entry["type"]
        if name not in _STEP_NAMES:
            raise OptionError(
                f"Preprocess step {number}, {name!r}, is not a detection step that deployrt knows. "
                f"It knows {', '.join(_STEP_NAMES)}."
            )
        unused = _TRAINING_SETTINGS.get(name, ())
        step = {key: value for key, value in entry.items() if key not in unused}
        steps.append(step | {"type": _STEP_NAMES[name]})
    return Preprocessing.from_json(steps)


def _draw_threshold(value: Any) -> float:
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        raise OptionError(f"draw_threshold must be a number from 0 to 1, not {shortened(value)}")
    return float(value)


def _of_type(settings: dict[str, Any], key: str, kind: type, default: Any) -> Any:
    value = settings.get(key, default)
    if not isinstance(value, kind):
        wanted = {"str": "a name", "list": "a list", "dict": "a mapping"}[kind.__name__]
        raise OptionError(f"{key} must be {wanted}, not {shortened(value)}")
    return value
