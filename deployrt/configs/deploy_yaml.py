"""PaddleSeg's ``deploy.yaml``, and the ``inference.yml`` of PaddleX's segmentation models."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from reprlib import repr as shortened
from typing import Any

from deployrt.configs.textfiles import read_yaml, typed
from deployrt.errors import ModelError, OptionError
from deployrt.ops.image import steps, values
from deployrt.ops.image.base import INTERPOLATIONS, Resizing, Step
from deployrt.ops.image.plan import Size
from deployrt.ops.image.preprocessing import Preprocessing

_FILTERS = ("NEAREST", "LINEAR", "CUBIC", "AREA", "LANCZOS4")  # In the order of INTERPOLATIONS.
_OUTPUT_OPS = ("argmax", "softmax", "none")
_PADDLEX_RESIZE = {"keep_ratio": True, "size_divisor": 32}  # Its defaults are not PaddleSeg's.


@dataclass(frozen=True)
class DeployConfig:
    preprocessing: Preprocessing
    has_softmax: bool


def read_deploy_section(path: Path) -> dict[str, Any]:
    document = read_yaml(path)
    section = document.get("Deploy") if isinstance(document, dict) else None
    if not isinstance(section, dict) or not isinstance(section.get("transforms"), list):
        raise ModelError(
            f"{path} has no list at Deploy.transforms, so it is not a segmentation model's. "
            "Use the deploy.yaml or inference.yml of the export."
        )
    return {**typed(section), "is_paddlex": "Global" in document}


def read_deploy_yaml(path: Path, fixed_size: Size | None = None) -> DeployConfig:
    """Read and check the file. ``fixed_size`` is the network's, if it takes no other."""
    section = read_deploy_section(path)
    try:
        size = fixed_size or _stated_size(section.get("input_shape"))
        defaults = _PADDLEX_RESIZE if section["is_paddlex"] and not size else {}
        found = [_read_step(entry, defaults) for entry in section["transforms"]]
        if not found:
            raise OptionError("Deploy.transforms lists no steps. The file may be cut short.")
        if size and not any(isinstance(step, Resizing | steps.Pad) for step in found):
            found.insert(0, steps.Resize(size, keep_ratio=False))
        if not section["is_paddlex"]:
            found.insert(0, steps.ToFloat())
        last = values.choice(
            "output_op", str(section.get("output_op", "none")).lower(), _OUTPUT_OPS
        )
        preprocessing = Preprocessing((*found, steps.Permute()))
    except OptionError as error:
        raise ModelError(f"{path}: {error}") from None
    return DeployConfig(preprocessing, last == "softmax")


def _stated_size(shape: Any) -> Size | None:
    sides = shape[2:] if isinstance(shape, list) and len(shape) == 4 else [None]
    is_fixed = all(isinstance(side, int) and side > 0 for side in sides)
    return values.size("input_shape", sides) if is_fixed else None


def _read_step(entry: Any, resize_defaults: dict[str, Any]) -> Step:
    if not isinstance(entry, dict) or not isinstance(entry.get("type"), str):
        raise OptionError(f"A transform needs a type, and {shortened(entry)} has none")
    settings = dict(entry)
    name = settings.pop("type")
    if name == "LoadImages":
        raise OptionError("it describes a matting model, and deployrt does no matting")
    if name not in _READERS:
        raise OptionError(
            f"{name!r} is not a transform that deployrt knows. It knows {', '.join(_READERS)}."
        )
    if name == "Resize":
        settings = resize_defaults | settings
    try:
        inspect.signature(_READERS[name]).bind(**settings)
        return _READERS[name](**settings)
    except (TypeError, OptionError) as error:
        raise OptionError(f"{name}: {error}") from None


def _resize(
    target_size: Any = 512,
    keep_ratio: Any = False,
    size_divisor: Any = 1,
    interp: Any = "LINEAR",
) -> Step:
    width, height = values.size("target_size", target_size)
    multiple = values.whole("size_divisor", size_divisor or 1)
    code = _FILTERS.index(values.choice("interp", interp, _FILTERS))
    if values.flag("keep_ratio", keep_ratio):
        short, long = sorted((height, width))
        return steps.ResizeBySides(short, long, multiple, INTERPOLATIONS[code])
    return steps.Resize((height + -height % multiple, width + -width % multiple), False, code)


def _by_short(short_size: Any, max_size: Any = None) -> Step:
    is_limit = not isinstance(max_size, int | float) or max_size <= values.MAX_SIDE
    return steps.ResizeBySides(short_size, max_size if is_limit else None, whole_short=True)


def _by_long(long_size: Any) -> Step:
    return steps.ResizeBySides(long=long_size)


def _normalize(mean: Any = 0.5, std: Any = 0.5) -> Step:
    return steps.NormalizeImage(mean, std)


def _pad(target_size: Any, im_padding_value: Any = 127.5, label_padding_value: Any = None) -> Step:
    width, height = values.size("target_size", target_size)
    return steps.Pad((height, width), im_padding_value)


def _pad_to_aspect(
    aspect_ratio: Any = 1, im_padding_value: Any = 127.5, label_padding_value: Any = None
) -> Step:
    return steps.PadToAspect(aspect_ratio, im_padding_value)


_READERS: dict[str, Callable[..., Step]] = {
    "Resize": _resize,
    "ResizeByShort": _by_short,
    "ResizeByLong": _by_long,
    "LimitLong": steps.LimitLong,
    "Padding": _pad,
    "PaddingByAspectRatio": _pad_to_aspect,
    "Normalize": _normalize,
}
