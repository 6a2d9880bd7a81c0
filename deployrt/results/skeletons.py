"""Drawing keypoints, and the limbs between those of COCO's people."""

from __future__ import annotations

import cv2
import numpy as np

from deployrt.results.drawing import Pen, whole_points

_COCO_JOINTS = 17
_JOINT_COLOUR = (40, 40, 255)
# Pairs of joints by their colour: the person's left side, the right side, and across.
_COCO_LIMBS = {
    (80, 230, 60): [(0, 1), (1, 3), (3, 5), (5, 7), (7, 9), (5, 11), (11, 13), (13, 15)],
    (0, 170, 255): [(0, 2), (2, 4), (4, 6), (6, 8), (8, 10), (6, 12), (12, 14), (14, 16)],
    (255, 220, 80): [(1, 2), (5, 6), (11, 12)],
}


def draw_skeletons(
    canvas: np.ndarray, keypoints: np.ndarray, pen: Pen, min_score: float = 0.5
) -> None:
    """``keypoints`` are [K, J, 3]. Joints that score less are left out, with their limbs."""
    seen = (keypoints[..., 2] >= min_score) & np.isfinite(keypoints).all(axis=2)
    points = whole_points(np.nan_to_num(keypoints[..., :2]))
    if keypoints.shape[1] == _COCO_JOINTS:
        for colour, pairs in _COCO_LIMBS.items():
            limbs = points[:, pairs][seen[:, pairs].all(axis=2)]
            cv2.polylines(canvas, list(limbs), False, colour, pen.line_size, cv2.LINE_AA)
    # A thick line of no length is a dot, and all of them take one call.
    dots = np.repeat(points[seen][:, None], 2, axis=1)
    cv2.polylines(canvas, list(dots), False, _JOINT_COLOUR, 2 * pen.line_size + 1, cv2.LINE_AA)
