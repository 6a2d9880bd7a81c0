"""Reading one image's detections from each layout of outputs, on the CPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from deployrt.errors import ModelError
from deployrt.ops.image.plan import Size
from deployrt.ops.nms.candidates import Candidates, Rows

# Outputs that need work on the host: no kernel reads them.
HostLayout = Literal[
    "levels",  # PicoDet without post-processing: scores [N, A, C] per level, then distributions.
    "paddle_rows",  # Final [M, 6] of class, score, corners; then counts [N], if there are any.
    "padded_rows",  # Final [N, K, 6] of corners, score, class, padded with zero scores.
    "indexed_rows",  # Final [M, 7] of image, corners, class, score.
    "counted",  # Final counts [N, 1], corners [N, K, 4], scores [N, K], classes [N, K].
]


def final_rows(layout: str, outputs: Sequence[np.ndarray], image: int) -> Rows:
    rows = outputs[0]
    if layout == "counted":
        count = int(rows[image].item())
        boxes, scores, labels = (output[image, :count] for output in outputs[1:])
        return boxes, scores.reshape(count), labels.reshape(count)
    if layout == "padded_rows":
        return rows[image, :, :4], rows[image, :, 4], rows[image, :, 5]
    if layout == "indexed_rows":
        rows = rows[rows[:, 0] == image]
        return rows[:, 1:5], rows[:, 6], rows[:, 5]
    if rows.size < 6:  # Old exports say "nothing" with a single -1.
        rows = np.empty((0, 6), np.float32)
    if len(outputs) > 1:
        counts = outputs[1].reshape(-1)
        rows = rows[counts[:image].sum() :][: counts[image]]
    return rows[:, 2:], rows[:, 1], rows[:, 0]


def decode_levels(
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
