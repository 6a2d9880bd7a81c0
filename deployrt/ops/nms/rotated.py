"""The two frameworks' ways to suppress rotated boxes, in plain NumPy and OpenCV.

Each takes the boxes of one class, best first, and says which survive.
"""

from __future__ import annotations

import cv2
import numpy as np

from deployrt.ops.nms.settings import NmsSettings

_ROWS_AT_ONCE = 64


def gaussian_survivors(boxes: np.ndarray, angles: np.ndarray, settings: NmsSettings) -> np.ndarray:
    """Ultralytics': any better box suppresses, even one that went itself. The overlap is the
    probabilistic IoU of the Gaussians that have the boxes' own means and covariances."""
    boxes, angles = boxes.astype(np.float64), angles.astype(np.float64)
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    (along, across), cos, sin = (sides**2 / 12).T, np.cos(angles), np.sin(angles)
    covariances = np.array(
        [
            along * cos**2 + across * sin**2,
            (along - across) * cos * sin,
            along * sin**2 + across * cos**2,
        ]
    )
    spreads = np.sqrt(along * across)
    alive = np.ones(len(boxes), bool)
    for start in range(0, len(boxes), _ROWS_AT_ONCE):
        ours, theirs = slice(start, start + _ROWS_AT_ONCE), slice(start + _ROWS_AT_ONCE)
        xx, xy, yy = (covariances[:, ours, None] + covariances[:, None, theirs]) / 2
        dx, dy = centres.T[:, ours, None] - centres.T[:, None, theirs]
        determinant = xx * yy - xy**2
        distances = (yy * dx**2 - 2 * xy * dx * dy + xx * dy**2) / determinant / 8
        distances += np.log(determinant / np.outer(spreads[ours], spreads[theirs])) / 2
        ious = 1 - np.sqrt(1 - np.exp(-distances.clip(1e-7, 100)))
        alive[ours] = ~np.tril(ious > settings.iou_threshold, start - 1).any(axis=1)
    return alive


def polygon_survivors(corners: np.ndarray, settings: NmsSettings) -> np.ndarray:
    """Paddle's: greedy, by the IoU of convex quadrilaterals ``[K, 8]``."""
    quads = np.ascontiguousarray(corners, np.float32).reshape(-1, 4, 2)
    low, high = quads.min(axis=1), quads.max(axis=1)
    areas = np.array([cv2.contourArea(quad) for quad in quads])
    limit, eta = np.float32(settings.iou_threshold), np.float32(settings.eta)
    kept = np.zeros(len(quads), bool)
    for row, quad in enumerate(quads):
        touching = ((low[:row] < high[row]) & (low[row] < high[:row])).all(axis=1)
        rivals = np.flatnonzero(kept[:row] & touching & (areas[:row] * areas[row] > 0))
        shared = np.array([cv2.intersectConvexConvex(quad, quads[other])[0] for other in rivals])
        kept[row] = not (shared / (areas[row] + areas[rivals] - shared) > limit).any()
        if kept[row] and eta < 1 and limit > 0.5:
            limit *= eta
    return kept
