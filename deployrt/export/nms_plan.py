"""Fit a model's NMS settings to what a target can run, and say what that changes."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from deployrt.errors import OptionError
from deployrt.export.targets import BATCHED_NMS, EFFICIENT_NMS, Limits
from deployrt.ops.nms.settings import NmsSettings


@dataclass
class NmsPlan:
    settings: NmsSettings  # As the exported graph applies them.
    classes: int
    anchors: int  # At the smallest input.
    plugin: str | None = None
    candidates: int = 0  # How many enter matrix NMS.
    notes: list[str] = field(default_factory=list)

    def change(self, note: str, **settings: Any) -> None:
        self.settings = replace(self.settings, **settings)
        self.notes.append(note)

    def clamp(self, name: str, limit: int, why: str, effect: str) -> None:
        """Lower a top-k setting, of which a negative value asks for everything."""
        wanted = getattr(self.settings, name)
        if wanted < 0 or wanted > limit:
            was = "unlimited" if wanted < 0 else wanted
            self.change(f"Clamped {name} from {was} to {limit}, {why}. {effect}", **{name: limit})


def as_hard_nms(settings: NmsSettings) -> tuple[NmsSettings, str]:
    threshold = max(settings.score_threshold, settings.post_threshold)
    return replace(settings, method="hard", score_threshold=threshold), (
        f"Replaced matrix NMS by hard NMS at IoU {settings.iou_threshold:g}, as asked. Overlapping "
        "boxes are now dropped or keep their whole score, where the model lowers their scores."
    )


def plan_nms(
    settings: NmsSettings, limits: Limits, plugin: str | None, classes: int, anchors: int
) -> NmsPlan:
    """Plan a plugin, or ONNX operators where ``plugin`` is ``None``."""
    if 0 in (settings.nms_top_k, settings.keep_top_k):
        raise OptionError("With an nms_top_k or keep_top_k of 0 the export would detect nothing")
    if settings.method == "hard" and not 0 < settings.iou_threshold <= 1:
        raise OptionError(f"The IoU threshold must be in (0, 1], not {settings.iou_threshold:g}")
    if plugin and settings.method == "matrix":
        raise OptionError(
            "This model uses matrix NMS, which no TensorRT plugin computes. Use the NMS mode onnx "
            "or none to keep it, or accept other results with --hard-nms (hard_nms=True)."
        )
    # The exported rows come by falling score.
    plan = NmsPlan(replace(settings, group_by_class=False), classes, anchors, plugin)
    if plugin and settings.method == "none":
        plan.plugin = None
        plan.notes.append("This model needs no NMS, so TopK picks its boxes and no plugin is used.")
    if settings.method == "hard" and settings.eta < 1:
        plan.change(
            f"Dropped the adaptive IoU threshold (eta {settings.eta:g}), which the target lacks. "
            "More overlapping boxes may be kept.",
            eta=1.0,
        )
    if plan.plugin == BATCHED_NMS:
        _fit_batched(plan, limits)
    elif plan.plugin == EFFICIENT_NMS:
        _fit_efficient(plan, limits)
    else:
        _fit_operators(plan, limits)
    if plan.settings.method == "hard" and limits.name == "tensorrt-11":
        plan.notes.append(
            "TensorRT-RTX builds neither plugins nor NonMaxSuppression. For it, use the mode none."
        )
    return plan


def _fit_batched(plan: NmsPlan, limits: Limits) -> None:
    limit = limits.batched_top_k
    if plan.anchors <= limit:
        # Asked for more than there are, the plugin reads beyond its buffers.
        plan.clamp("nms_top_k", plan.anchors, "the number of anchors", "This loses no candidate.")
    else:
        plan.clamp("nms_top_k", limit, "the limit of BatchedNMS here", _crowded_class(limit))
    _clamp_rows(plan, plan.settings.nms_top_k, "as BatchedNMS keeps no more than its top-k")


def _fit_efficient(plan: NmsPlan, limits: Limits) -> None:
    if plan.settings.score_threshold < 0:
        raise OptionError("EfficientNMS takes no score threshold below 0")
    seen = _note_candidates(plan, limits.nms_candidates, "EfficientNMS")
    top_k = plan.settings.nms_top_k
    if 0 <= top_k < min(plan.anchors, seen):
        plan.notes.append(
            f"EfficientNMS has no limit for each class, so nms_top_k {top_k} is dropped. "
            f"{_crowded_class(top_k)}"
        )
    elif top_k > seen:
        plan.notes.append(f"In effect nms_top_k is clamped from {top_k} to {seen}.")
    plan.settings = replace(plan.settings, nms_top_k=-1)
    if not plan.settings.normalized:
        plan.change(
            "EfficientNMS does not add one pixel to widths and heights as this model does. Pairs "
            "of small boxes near the IoU threshold may be decided otherwise.",
            normalized=True,
        )
    _clamp_rows(plan, seen, "the number of candidates")
    if limits.name == "tensorrt-8.2":
        plan.notes.append("Users report negative scores from EfficientNMS in FP16 on TensorRT 8.2.")


def _fit_operators(plan: NmsPlan, limits: Limits) -> None:
    seen = plan.classes * plan.anchors
    if plan.settings.method == "matrix":
        seen = plan.candidates = _note_candidates(plan, limits.matrix_candidates, "Matrix NMS")
    elif limits.max_top_k and limits.max_top_k < plan.settings.nms_top_k < plan.anchors:
        limit = limits.max_top_k
        plan.clamp("nms_top_k", limit, "the limit of TensorRT's TopK", _crowded_class(limit))
    if plan.settings.method == "hard" and limits.is_tensorrt:
        _note_candidates(plan, limits.nms_candidates, "TensorRT's NonMaxSuppression")
        if limits.name == "tensorrt-8.2":
            plan.notes.append(
                "NonMaxSuppression is experimental in TensorRT 8.2. Prefer trt-plugin."
            )
    if limits.max_top_k and limits.max_top_k < seen:
        _clamp_rows(plan, limits.max_top_k, "the limit of TensorRT's TopK")
    else:
        _clamp_rows(plan, seen, "the number of candidates")


def _note_candidates(plan: NmsPlan, limit: int | None, who: str) -> int:
    """How many of an image's (class, anchor) pairs are looked at."""
    pairs = plan.classes * plan.anchors
    if limit is None or pairs <= limit:
        return pairs
    plan.notes.append(
        f"{who} looks at the best {limit} candidates of an image, over all classes. If more score "
        f"above {plan.settings.score_threshold:g}, the weakest detections may be missing."
    )
    return limit


def _clamp_rows(plan: NmsPlan, limit: int, why: str) -> None:
    plan.clamp("keep_top_k", limit, why, f"An image gives at most {limit} detections.")


def _crowded_class(limit: int) -> str:
    return f"Results differ only if over {limit} boxes of one class pass the score threshold."
