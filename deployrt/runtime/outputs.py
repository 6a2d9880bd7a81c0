"""Rebuilding a model's own outputs from its network and the NMS that was cut off it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from deployrt.formats.source import NetworkInfo, OutputRole
from deployrt.ops.nms.candidates import Kept, view_candidates
from deployrt.ops.nms.cpu import nms
from deployrt.tensors import TensorSpec


def original_outputs(info: NetworkInfo, network: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    cut = info.nms
    if cut is None:
        return [network[spec.name] for spec in info.outputs]
    heads = [np.asarray(network[name], np.float32) for name in (cut.boxes, cut.scores)]
    images, anchors = heads[0].shape[:2]
    kept = [nms(view_candidates("boxes_scores", heads, i), cut.settings) for i in range(images)]
    return [
        network[spec.name]
        if role == "network"
        else _rebuild(role, kept, spec, anchors, cut.settings.keep_top_k).astype(spec.dtype)
        for spec, role in cut.outputs
    ]


def _rebuild(
    role: OutputRole, kept: Sequence[Kept], spec: TensorSpec, anchors: int, keep_top_k: int
) -> np.ndarray:
    if role == "rows":
        return np.concatenate([np.column_stack([k.labels, k.scores, k.boxes]) for k in kept])
    if role == "index":
        return np.concatenate([k.anchors + i * anchors for i, k in enumerate(kept)])[:, None]
    if role in ("counts", "padded_counts"):
        counts = np.array([len(k.scores) for k in kept])
        return counts[:, None] if len(spec.shape) == 2 else counts
    field = {"padded_boxes": "boxes", "padded_scores": "scores", "padded_classes": "labels"}[role]
    columns = [getattr(k, field) for k in kept]
    padded = np.zeros((len(kept), keep_top_k, *columns[0].shape[1:]), columns[0].dtype)
    for rows, column in zip(padded, columns, strict=True):
        rows[: len(column)] = column
    return padded
