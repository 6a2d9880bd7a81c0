"""PaddleClas's ``inference_cls.yaml``, and the ``inference.yml`` of PaddleX's classifiers."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from reprlib import repr as shortened
from typing import Any

import numpy as np

from deployrt.configs.labels import as_labels, read_labels
from deployrt.configs.textfiles import read_yaml, typed
from deployrt.errors import ModelError, OptionError
from deployrt.ops.image import values
from deployrt.ops.image.base import INTERPOLATIONS, PILLOW_FILTERS, Step
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import CenterCrop, NormalizeImage, Permute, ResizeImage


@dataclass(frozen=True)
class ClassifierConfig:
    preprocessing: Preprocessing
    postprocess: str  # The name of PaddleClas's, such as "Topk".
    labels: tuple[str, ...]


def read_inference_cls(path: Path) -> ClassifierConfig:
    """Read and check the file. Every fault is a ModelError that names it."""
    document = read_yaml(path)
    entries = _section(document, "PreProcess").get("transform_ops")
    if not entries or not isinstance(entries, list):
        raise ModelError(
            f"{path} has no list at PreProcess.transform_ops, so it is not a classifier's. "
            "Use the inference_cls.yaml or inference.yml of the export."
        )
    try:
        preprocessing = Preprocessing(tuple(map(_read_step, entries)))
    except OptionError as error:
        raise ModelError(f"{path}: {error}") from None
    after = _section(document, "PostProcess")
    names = [key for key in after if key != "main_indicator"] or ["Topk"]
    name = str(after.get("main_indicator") or names[0])
    return ClassifierConfig(preprocessing, name, _labels(_section(after, name), path))


def _section(parent: Any, key: str) -> dict[str, Any]:
    section = parent.get(key) if isinstance(parent, dict) else None
    return section if isinstance(section, dict) else {}


def _labels(settings: dict[str, Any], path: Path) -> tuple[str, ...]:
    if typed(settings.get("label_list", "")):
        return as_labels(settings["label_list"], path)
    # Its path is one in PaddleClas's source tree. Either kind of slash parts it.
    file = path.parent / PureWindowsPath(str(settings.get("class_id_map_file", ""))).name
    return read_labels(file) if file.is_file() else ()


def _read_step(entry: Any) -> Step:
    if not isinstance(entry, dict) or len(entry) != 1:
        raise OptionError(f"A step must be one name with its settings, not {shortened(entry)}")
    (name,) = entry
    if name not in _READERS:
        raise OptionError(
            f"{name!r} is not a step that deployrt knows. It knows {', '.join(_READERS)}."
        )
    settings = typed(entry[name]) or {}
    try:
        inspect.signature(_READERS[name]).bind(**settings)
    except TypeError as error:
        raise OptionError(f"{name} cannot take {shortened(settings)}: {error}") from None
    try:
        return _READERS[name](**settings)
    except OptionError as error:
        raise OptionError(f"{name}: {error}") from None


def _resize(
    size: Any = None,
    resize_short: Any = None,
    interpolation: Any = "linear",
    backend: Any = "cv2",
    return_numpy: Any = True,
) -> Step:
    pillow = values.choice("backend", str(backend).lower(), ("cv2", "pil")) == "pil"
    by_code = {code: name for name, code in PILLOW_FILTERS.items()}
    codes = by_code if pillow else dict(enumerate(INTERPOLATIONS))
    word = str(interpolation).lower().removeprefix("bi")
    word = codes.get(interpolation, word) if isinstance(interpolation, int) else word
    word = values.choice("interpolation", word, list(codes.values()))
    if resize_short:
        return ResizeImage(short=resize_short, filter=word, pillow=pillow)
    return ResizeImage(size and _height_first(size), filter=word, pillow=pillow)


def _crop(size: Any) -> Step:
    return CenterCrop(_height_first(size))


def _normalize(
    scale: Any = 1 / 255,
    mean: Any = (0.485, 0.456, 0.406),
    std: Any = (0.229, 0.224, 0.225),
    order: Any = "",
    channel_num: Any = 3,
    output_fp16: Any = False,
) -> Step:
    if channel_num != 3:
        raise OptionError(f"channel_num must be 3, not {shortened(channel_num)}")
    factor = _quotient(scale)
    mean, std = values.triple("mean", mean), values.triple("std", std)
    if abs(factor * 255 - 1) < 1e-5:  # Files give 1/255 to six digits.
        return NormalizeImage(mean, std)
    mean, std = np.divide([mean, std], factor)
    return NormalizeImage(mean, std, is_scale=False)


def _quotient(scale: Any) -> float:
    """PaddleClas evaluates this as Python. Files hold a number, or one such as 1.0/255.0."""
    above, slash, below = str(scale).partition("/")
    try:
        factor = float(above) / float(below if slash else 1)
    except (ValueError, ZeroDivisionError):
        factor = 0
    if not factor > 0:
        raise OptionError(f"scale must be a positive number or quotient, not {shortened(scale)}")
    return factor


def _height_first(size: Any) -> tuple[int, int]:
    width, height = values.size("size", size)
    return height, width


_READERS: dict[str, Callable[..., Step]] = {
    "ResizeImage": _resize,
    "CropImage": _crop,
    "NormalizeImage": _normalize,
    "ToCHWImage": Permute,
}
