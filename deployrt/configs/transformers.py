"""The preprocessor_config.json of a transformers model, as preprocessing steps."""

from __future__ import annotations

import re
from numbers import Real
from pathlib import Path
from reprlib import repr as shortened
from typing import Any

from deployrt.errors import ModelError, OptionError
from deployrt.ops.image import values
from deployrt.ops.image.base import PILLOW_FILTERS, Step
from deployrt.ops.image.plan import Size
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import CenterCrop, NormalizeImage, Permute, ResizeImage

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

_FILTERS = {code: name for name, code in PILLOW_FILTERS.items()}
_HALVES = {"image_mean": 0.5, "image_std": 0.5}
_IMAGENET = {"image_mean": IMAGENET_MEAN, "image_std": IMAGENET_STD}
_CROPS = {"do_center_crop": True, "crop_size": 224}
# The processors whose rules are known, with what each takes for a setting that the file lacks.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "ViT": {"resample": 2, **_HALVES},
    "Siglip": {"resample": 3, **_HALVES},
    "Pvt": {"resample": 2, **_IMAGENET},
    "Segformer": {"resample": 2, **_IMAGENET},
    "RTDetr": {"resample": 2, "do_normalize": False, **_IMAGENET},
    "DeiT": {"resample": 3, **_CROPS, **_HALVES},
    "Beit": {"resample": 3, **_CROPS, **_HALVES},
    "ConvNext": {"resample": 2, "crop_pct": 224 / 256, **_HALVES},
    "MobileNetV1": {"resample": 2, **_CROPS, **_HALVES},
    "MobileNetV2": {"resample": 2, **_CROPS, **_HALVES},
    "Bit": {"resample": 3, **_CROPS},
    "CLIP": {"resample": 3, **_CROPS},
}
# To these, a size of one number is the short side. To the others it is a square.
_BY_SHORT_SIDE = ("ConvNext", "MobileNetV1", "MobileNetV2", "Bit", "CLIP")
_CONVNEXT_STRETCHES_FROM = 384


def processor_steps(config: dict[str, Any], path: Path, model_type: str) -> Preprocessing:
    """``config`` is the content of ``path``. Early files leave the processor to ``model_type``."""
    named = config.get("image_processor_type") or config.get("feature_extractor_type") or model_type
    bare = re.sub("(ImageProcessor|FeatureExtractor).*|_", "", str(named)).lower()
    kind = next((name for name in _DEFAULTS if name.lower() == bare), None)
    if kind is None:
        raise ModelError(
            f"{path} is for the image processor {shortened(named)}, and deployrt follows only "
            f"those of {', '.join(_DEFAULTS)}"
        )
    settings = _DEFAULTS[kind] | {key: value for key, value in config.items() if value is not None}
    try:
        return Preprocessing((*_sizing(kind, settings), _normalising(settings), Permute()))
    except OptionError as error:
        raise ModelError(f"{path}: {error}") from error
    except KeyError as error:
        raise ModelError(f"{path} must give {error.args[0]}") from None


def _sizing(kind: str, settings: dict[str, Any]) -> list[Step]:
    if _is_on(settings, "do_pad", False) and "pad_size" in settings:
        raise OptionError("deployrt does not pad to a pad_size. Export with a fixed size instead.")
    steps = _resizing(kind, settings) if _is_on(settings, "do_resize", True) else []
    if kind != "ConvNext" and _is_on(settings, "do_center_crop", False):
        steps.append(CenterCrop(_sides("crop_size", settings["crop_size"])))
    return steps


def _resizing(kind: str, settings: dict[str, Any]) -> list[Step]:
    filter = _FILTERS[values.whole("resample", settings["resample"], 0, max(_FILTERS))]
    size = settings["size"]
    if isinstance(size, dict):
        size = {key: side for key, side in size.items() if side is not None}
    elif kind in _BY_SHORT_SIDE and isinstance(size, Real):
        size = {"shortest_edge": size}
    if not isinstance(size, dict) or set(size) != {"shortest_edge"}:
        return [ResizeImage(_sides("size", size), filter=filter, pillow=True)]
    side = values.whole("shortest_edge", size["shortest_edge"])
    if kind != "ConvNext":
        return [ResizeImage(short=side, filter=filter, pillow=True, truncate=True)]
    if side >= _CONVNEXT_STRETCHES_FROM:
        return [ResizeImage((side, side), filter=filter, pillow=True)]
    short = int(side / _share("crop_pct", settings["crop_pct"]))
    resize = ResizeImage(short=short, filter=filter, pillow=True, truncate=True)
    return [resize, CenterCrop((side, side))]


def _normalising(settings: dict[str, Any]) -> Step:
    mean, std = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)
    if _is_on(settings, "do_normalize", True):
        mean, std = (values.triple(key, settings[key]) for key in ("image_mean", "image_std"))
    factor = settings.get("rescale_factor", 1 / 255) if _is_on(settings, "do_rescale", True) else 1
    gain = round(255 * _share("rescale_factor", factor), 12)
    mean, std = ((red / gain, green / gain, blue / gain) for red, green, blue in (mean, std))
    return NormalizeImage(mean, std)


def _sides(name: str, size: Any) -> Size:
    if not isinstance(size, dict):
        return values.size(name, size)
    if size.get("height") is None or size.get("width") is None:
        raise OptionError(
            f"deployrt follows a {name} of height and width, or of shortest_edge alone, and not "
            f"{shortened(size)}"
        )
    return values.size(name, (size["height"], size["width"]))


def _is_on(settings: dict[str, Any], key: str, default: bool) -> bool:
    return values.flag(key, settings.get(key, default))


def _share(name: str, value: Any) -> float:
    if not isinstance(value, int | float) or not 1 / values.MAX_MAGNITUDE <= value <= 1:
        raise OptionError(f"{name} must be above 0 and at most 1, not {shortened(value)}")
    return value
