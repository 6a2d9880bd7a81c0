"""The detector to export, with the NMS settings that were asked for."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from deployrt.errors import OptionError, UnsupportedModelError
from deployrt.export.nms_plan import as_hard_nms
from deployrt.ops.nms.settings import NmsSettings
from deployrt.option.table import PRECISIONS
from deployrt.vision.composite_spec import CompositeSpec, Spec
from deployrt.vision.detection.decoder import BoxDecoder
from deployrt.vision.detection.yolo_own_nms import with_own_nms
from deployrt.vision.findings import what_it_finds
from deployrt.vision.loader import load_spec
from deployrt.vision.model import Model
from deployrt.vision.pipeline.spec import ModelSpec

Exportable = str | os.PathLike[str] | Model[Any] | Spec


def detector_spec(
    model: Exportable, keywords: Mapping[str, Any]
) -> ModelSpec[BoxDecoder, NmsSettings]:
    """``keywords`` are those of ``load``."""
    if not isinstance(model, Model | ModelSpec | CompositeSpec):
        spec = load_spec(model, **keywords)
    elif keywords:
        raise OptionError(f"{next(iter(keywords))}= does not apply to a model that is loaded")
    else:
        spec = model.spec if isinstance(model, Model) else model
    if isinstance(spec, CompositeSpec) or type(spec.decoder) is not BoxDecoder:
        raise _refusal(spec)
    spec = with_own_nms(spec)
    if spec.settings.agnostic:
        raise UnsupportedModelError(
            "Exports and bundles have no NMS across classes. Export the model with "
            "nms.agnostic off."
        )
    return spec


def _refusal(spec: Spec) -> UnsupportedModelError:
    files, finds = [part.store.source.name for part in spec.parts], what_it_finds(spec)
    name = files[0] if len(files) == 1 else os.path.commonpath(map(os.path.abspath, files))
    takes = "one network whose boxes need only NMS" if finds == "boxes" else "plain boxes"
    return UnsupportedModelError(
        f"{name} is a {spec.family} model, which finds {finds}. Exports and bundles are for "
        f"{takes}. Run it with deployrt.load or deployrt predict."
    )


def with_settings(
    spec: ModelSpec,
    hard_nms: bool,
    score: float | None,
    iou: float | None,
    nms_top_k: int | None,
    keep_top_k: int | None,
) -> tuple[ModelSpec, list[str]]:
    """Also returns notes on what that changes. ``None`` keeps the model's own value."""
    given = {
        "score_threshold": score,
        "post_threshold": score if spec.settings.method == "matrix" else None,
        "iou_threshold": iou,
        "nms_top_k": nms_top_k,
        "keep_top_k": keep_top_k,
    }
    changes: dict = {name: value for name, value in given.items() if value is not None}
    settings, notes = replace(spec.settings, **changes), []
    for name, value in changes.items():
        if name.endswith("threshold") and not 0 <= value <= 1:
            raise OptionError(f"The NMS {name} must be from 0 to 1, not {value}")
    if hard_nms and settings.method == "matrix":
        settings, note = as_hard_nms(settings)
        notes.append(note)
    if iou is not None and settings.method != "hard":
        notes.append("The IoU threshold has no effect: only hard NMS has one.")
    return replace(spec, settings=settings), notes


def wants_fp16(spec: ModelSpec, precision: str | None, fp16: bool) -> bool:
    """An export turns FP32 into FP16. It keeps any other precision, so it must be the model's."""
    if precision is None:
        return bool(fp16)
    name, store = spec.store.source.name, spec.store
    own = "int8" if store.is_quantised else "fp16" if store.info.is_fp16 else "fp32"
    if precision not in PRECISIONS:
        raise OptionError(f"precision must be one of {', '.join(PRECISIONS)}, not {precision!r}")
    if precision == "bf16":
        raise OptionError("BF16 is chosen when a model is loaded. Export it in FP32.")
    if precision == "fp32" and fp16:
        raise OptionError("FP16 contradicts the precision fp32. Give one of them.")
    if precision != own and (own, precision) != ("fp32", "fp16"):
        cure = "Run deployrt quantize first" if precision == "int8" else "Give its FP32 original"
        raise OptionError(f"{name} is in {own.upper()}, not in {precision.upper()}. {cure}.")
    return bool(fp16) or precision == "fp16"
