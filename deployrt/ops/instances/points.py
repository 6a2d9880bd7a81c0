"""Keypoints and the corners of rotated boxes, in the image's pixels."""

from __future__ import annotations

import numpy as np

from deployrt.ops.nms.mapping import BoxMapping

_ALONG = np.array([[0.5], [0.5], [-0.5], [-0.5]], np.float32)
_ACROSS = np.array([[0.5], [-0.5], [-0.5], [0.5]], np.float32)


def keypoints(values: np.ndarray, mapping: BoxMapping) -> np.ndarray:
    """``[K, J, 3]`` of x, y and score. Where ``values`` is ``[K, J, 2]``, the score is 1."""
    points = np.ones((*values.shape[:2], 3), np.float32)
    points[..., : values.shape[2]] = values
    points[..., :2] = mapping.apply(points[..., :2])
    return points


def rotated_corners(boxes: np.ndarray, angles: np.ndarray, mapping: BoxMapping) -> np.ndarray:
    """``[K, 8]``, never clipped, of centres and sides ``[K, 4]`` and radians ``[K]``."""
    offset, scale = (np.array([x, y], np.float32) for y, x in mapping[:2])
    centres, sides = (boxes[:, :2] - offset) / scale, boxes[:, 2:] / scale
    cos, sin = np.cos(angles, dtype=np.float32), np.sin(angles, dtype=np.float32)
    along = np.column_stack([cos, sin]) * sides[:, :1]
    across = np.column_stack([-sin, cos]) * sides[:, 1:]
    return (centres[:, None] + along[:, None] * _ALONG + across[:, None] * _ACROSS).reshape(-1, 8)
