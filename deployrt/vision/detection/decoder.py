"""Reading one image's detections from a network's outputs, on the CPU."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, cast, get_args

import numpy as np

from deployrt.errors import ModelError
from deployrt.ops.image.plan import Size
from deployrt.ops.nms import cpu
from deployrt.ops.nms.candidates import (
    CandidateLayout,
    Candidates,
    Rows,
    nan_scores_error,
    view_candidates,
)
from deployrt.ops.nms.settings import NmsSettings

_CANDIDATE_LAYOUTS = get_args(CandidateLayout)
# Outputs that need work on the host: no kernel reads them.
HostLayout = Literal[
    "levels",  # PicoDet without post-processing: scores [N, A, C] per level, then distributions.
    "paddle_rows",  # Final [M, 6] of class, score, corners; then counts [N], if there are any.
    "padded_rows",  # Final [N, K, 6] of corners, score, class, padded with zero scores.
    "indexed_rows",  # Final [M, 7] of image, corners, class, score.
    "counted",  # Final counts [N, 1], corners [N, K, 4], scores [N, K], classes [N, K].
]


@dataclass(frozen=True)
class BoxDecoder:
    """How to read a network's outputs."""

    layout: CandidateLayout | HostLayout
    outputs: tuple[str, ...]  # In the order that the layout lists them.
    # Boxes are in pixels of the original image, of the network's input, or fractions of the image.
    space: Literal["image", "network", "unit"] = "image"
    clip: bool = False  # Clip the final boxes to the image.
    strides: tuple[int, ...] = ()  # Of each level, for "levels".

    @property
    def candidates(self) -> CandidateLayout | None:
        """The layout, if the NMS kernels read it directly."""
        return cast(CandidateLayout, self.layout) if self.layout in _CANDIDATE_LAYOUTS else None

    @property
    def is_final(self) -> bool:
        """Whether the network has done its own NMS."""
        return self.layout != "levels" and self.layout not in _CANDIDATE_LAYOUTS


def decode(
    head: BoxDecoder, outputs: Sequence[np.ndarray], image: int, canvas: Size, nms: NmsSettings
) -> Rows:
    if head.is_final:
        boxes, scores, labels = _final_rows(head, outputs, image)
        # Filler rows have a score of 0 or a class of -1.
        real = (scores > max(np.float32(nms.score_threshold), 0)) & (labels >= 0)
        return (
            boxes[real].astype(np.float32),
            scores[real].astype(np.float32),
            labels[real].astype(np.int32),
        )
    if head.candidates:
        candidates = view_candidates(head.candidates, outputs, image)
        scored = outputs[-1][image]
    else:
        candidates = _decode_levels(head.strides, [output[image] for output in outputs], canvas)
        scored = candidates.scores
    # The whole output is quickest to scan, but only NaN in its scores hides detections.
    if scored.size and np.isnan(scored.max()) and _has_nan_scores(candidates):
        raise nan_scores_error()
    kept = cpu.nms(candidates, nms)
    return kept.boxes, kept.scores, kept.labels


def _has_nan_scores(candidates: Candidates) -> bool:
    parts = (candidates.scores, candidates.objectness)
    return any(part is not None and np.isnan(part).any() for part in parts)


def _final_rows(head: BoxDecoder, outputs: Sequence[np.ndarray], image: int) -> Rows:
    rows = outputs[0]
    if head.layout == "counted":
        count = int(rows[image].item())
        boxes, scores, labels = (output[image, :count] for output in outputs[1:])
        return boxes, scores.reshape(count), labels.reshape(count)
    if head.layout == "padded_rows":
        return rows[image, :, :4], rows[image, :, 4], rows[image, :, 5]
    if head.layout == "indexed_rows":
        rows = rows[rows[:, 0] == image]
        return rows[:, 1:5], rows[:, 6], rows[:, 5]
    if rows.size < 6:  # Old exports say "nothing" with a single -1.
        rows = np.empty((0, 6), np.float32)
    if len(outputs) > 1:
        counts = outputs[1].reshape(-1)
        rows = rows[counts[:image].sum() :][: counts[image]]
    return rows[:, 2:], rows[:, 1], rows[:, 0]


def _decode_levels(
    strides: Sequence[int], outputs: Sequence[np.ndarray], canvas: Size
) -> Candidates:
    """Each cell of each level gives a distribution over distances to its box's four sides."""
    scores, distributions = outputs[: len(strides)], outputs[len(strides) :]
    boxes = []
    for stride, logits in zip(strides, distributions, strict=True):
        rows, columns = (-(-side // stride) for side in canvas)
        if len(logits) != rows * columns:
            raise ModelError(
                f"A level has {len(logits)} cells, but stride {stride} on {canvas} gives "
                f"{rows * columns}. Check fpn_stride in infer_cfg.yml."
            )
        logits = logits.reshape(len(logits), 4, -1).astype(np.float32)
        weights = np.exp(logits - logits.max(axis=2, keepdims=True))
        distances = weights @ np.arange(logits.shape[2], dtype=np.float32) / weights.sum(axis=2)
        y, x = np.divmod(np.arange(rows * columns, dtype=np.float32), columns)
        centres = np.column_stack([x, y]) + 0.5
        boxes.append(np.hstack([centres - distances[:, :2], centres + distances[:, 2:]]) * stride)
    return Candidates(np.concatenate(boxes), np.concatenate(scores).T)
