"""Tells PaddleDetection's export variants apart by their inputs and outputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from deployrt.configs.infer_cfg import InferConfig
from deployrt.configs.textfiles import CONFIG_NAMES
from deployrt.errors import ModelError
from deployrt.formats.source import NetworkInfo
from deployrt.tensors import TensorSpec
from deployrt.vision.clues import Clues
from deployrt.vision.detection.decoder import BoxDecoder
from deployrt.vision.detection.instances import PolygonDecoder
from deployrt.vision.detection.paddledet_decoders import (
    MaskRowsDecoder,
    SoloDecoder,
    TopRowsDecoder,
)

SIZE_INPUTS = ("scale_factor", "im_shape")
_WITHOUT_NMS = ("DETR", "CenterNet")
_USUAL_STRIDES = (8, 16, 32, 64)


def has_paddle_inputs(clues: Clues, by_config: bool = True) -> bool:
    """Whether the network's inputs, or the NMS that was cut off it, are PaddleDetection's.

    A lone input named "image" says little. With ``by_config``, it counts beside a configuration.
    """
    inputs = {spec.name for spec in clues.inputs}
    if not inputs:
        return False
    nms = clues.store.info.nms
    config = clues.keywords.get("config_file") or clues.beside(*CONFIG_NAMES)
    has_config = config and by_config and "task" not in clues.metadata
    return bool(
        inputs & {*SIZE_INPUTS, "im_size"}
        or (nms and nms.settings.group_by_class)
        or ("image" in inputs and (has_config or clues.format == "paddle"))
    )


def find_head(info: NetworkInfo, config: InferConfig, model: str) -> BoxDecoder | None:
    """None if the outputs are not those of a PaddleDetection detector."""
    divides_by_scale = reads_input(info, "scale_factor")
    space: Literal["image", "network"] = "image" if divides_by_scale else "network"
    outputs = info.outputs
    if info.nms:
        (boxes,) = (spec for spec in outputs if spec.name == info.nms.boxes)
        return _before_nms(boxes, info.nms.scores, space)
    ranks = [len(spec.shape) for spec in outputs]
    if ranks == [2, 3, 2, 2] and outputs[1].shape[2] == 4:
        return BoxDecoder("counted", _names(outputs), space)
    if rows := [spec for spec in outputs if _is_rows(spec)]:
        counts = [spec for spec in outputs if len(spec.shape) <= 1 and spec.dtype.startswith("int")]
        masks = [spec for spec in outputs if len(spec.shape) == 3]
        if config.mask and counts and masks:
            return MaskRowsDecoder("paddle_rows", _names([rows[0], counts[0], masks[0]]), space)
        kind = TopRowsDecoder if config.arch in _WITHOUT_NMS else BoxDecoder
        return kind("paddle_rows", _names([rows[0], *counts[:1]]), space)
    if config.arch == "SOLOv2" and ranks[1:] == [1, 1, 3]:  # Count, classes, scores and masks.
        return SoloDecoder("paddle_rows", _names(outputs[1:]))
    if set(ranks) != {3}:
        return None
    if len(outputs) == 1:  # exclude_post_process
        _, anchors, width = outputs[0].shape
        fits = width > 4 and (anchors < 0 or anchors > width or width == 4 + len(config.labels))
        return BoxDecoder("boxes_then_scores", _names(outputs), space) if fits else None
    if len(outputs) == 2:  # exclude_nms
        for boxes, scores in (outputs, outputs[::-1]):
            if boxes.shape[2] in (4, 8) and _agree(boxes.shape[1], scores.shape[2]):
                return _before_nms(boxes, scores.name, space)
    return _levels(outputs, config, model)


def _before_nms(boxes: TensorSpec, scores: str, space: Literal["image", "network"]) -> BoxDecoder:
    kind = PolygonDecoder if boxes.shape[-1:] == (8,) else BoxDecoder
    return kind("boxes_scores", (boxes.name, scores), space)


def count_classes(info: NetworkInfo, head: BoxDecoder) -> int:
    """0 if the outputs do not show it."""
    by_name = {spec.name: spec.shape for spec in info.outputs}
    first, last = by_name[head.outputs[0]], by_name[head.outputs[-1]]
    if head.layout == "boxes_scores":
        return max(last[1], 0)
    if head.layout == "boxes_then_scores":
        return max(first[2] - 4, 0)
    return max(first[2], 0) if head.layout == "levels" else 0


def reads_input(info: NetworkInfo, name: str) -> bool:
    """An export that was not pruned has inputs that say nothing about what it computes."""
    unused = info.metadata.get("unused_inputs", "").split()
    return name not in unused and any(spec.name == name for spec in info.inputs)


def _levels(outputs: Sequence[TensorSpec], config: InferConfig, model: str) -> BoxDecoder | None:
    """PicoDet without post-processing: the scores of each level, then the distributions."""
    count, odd = divmod(len(outputs), 2)
    for scores, sides in ((outputs[:count], outputs[count:]), (outputs[::2], outputs[1::2])):
        if (
            not odd
            and len({spec.shape[2] for spec in scores}) == 1
            and len({spec.shape[2] for spec in sides}) == 1
            and sides[0].shape[2] % 4 == 0
            and all(_agree(a.shape[1], b.shape[1]) for a, b in zip(scores, sides, strict=True))
        ):
            strides = config.fpn_stride or _USUAL_STRIDES[:count]
            if len(strides) != count:
                raise ModelError(
                    f"{model} has {count} levels, but fpn_stride in its infer_cfg.yml lists "
                    f"{len(config.fpn_stride)}. Use the file that was exported with it."
                )
            return BoxDecoder("levels", _names([*scores, *sides]), "network", strides=strides)
    return None


def _is_rows(spec: TensorSpec) -> bool:
    return len(spec.shape) == 2 and spec.shape[1] == 6 and spec.dtype.startswith("float")


def _agree(size: int, other: int) -> bool:
    return size == other or -1 in (size, other)


def _names(specs: Sequence[TensorSpec]) -> tuple[str, ...]:
    return tuple(spec.name for spec in specs)
