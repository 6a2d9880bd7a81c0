"""Masks, keypoints and rotated boxes, true and found, as pycocotools takes them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np

from deployrt.configs.annotations import TrueBox
from deployrt.extras import require
from deployrt.ops.image.plan import Size
from deployrt.results.detection import DetectionResult
from deployrt.vision.detection.coco_runs import Row


class Shape(NamedTuple):
    name: str  # It starts the names of its figures.
    coco_kind: str
    field: str  # Of a TrueBox, where it has this shape.
    found: Callable[[DetectionResult], list[Row]]
    # The box, its image's size, and the model's number of joints. An object that lacks the shape
    # becomes one whose finding is neither right nor wrong.
    true: Callable[[TrueBox, Size, int], Row]


def shapes_of(result: DetectionResult) -> list[Shape]:
    held = {"mask": result.contain_masks, "keypoint": result._has("keypoints")}
    held["rotated"] = result._has("rotated_boxes")
    return [shape for shape in _SHAPES if held[shape.name]]


def _found_masks(result: DetectionResult) -> list[Row]:
    masks = result.instance_masks
    pairs = zip(masks.run_lengths(), masks.areas(), strict=True) if masks else ()
    return [{"segmentation": runs, "area": area} for runs, area in pairs]


def _found_keypoints(result: DetectionResult) -> list[Row]:
    return [
        {"keypoints": joints.ravel(), "area": float(np.ptp(joints[:, :2], axis=0).prod())}
        for joints in result.keypoints_array
    ]


def _found_corners(result: DetectionResult) -> list[Row]:
    return list(map(_hull, result.rotated_boxes_array))


def _true_mask(box: TrueBox, size: Size, joints: int) -> Row:
    runs = box.segmentation
    if isinstance(runs, dict):
        if list(runs["size"]) != list(size):
            raise ValueError(f"its size is {runs['size']}, and the image's {list(size)}")
        if not isinstance(runs["counts"], str) and sum(map(abs, runs["counts"])) != np.prod(size):
            raise ValueError("its counts do not add up to its size")
        return {"segmentation": runs}
    outlines, ignored = _outlines(box, size)
    coco = require("pycocotools.mask", "eval")
    runs = coco.merge(coco.frPyObjects([one.ravel().tolist() for one in outlines], *size))
    return {"segmentation": runs, **ignored}


def _true_keypoints(box: TrueBox, size: Size, joints: int) -> Row:
    points = np.array(box.keypoints or [0] * 3 * joints, np.float64).reshape(-1, 3)
    if len(points) != joints:
        raise ValueError(f"it has {len(points)} joints, and the model finds {joints}")
    return {"keypoints": points.ravel(), "num_keypoints": int((points[:, 2] > 0).sum())}


def _true_corners(box: TrueBox, size: Size, joints: int) -> Row:
    outlines, ignored = _outlines(box, size)
    points = np.concatenate(outlines).astype(np.float32)
    return _hull(points if len(points) == 4 else cv2.boxPoints(cv2.minAreaRect(points))) | ignored


def _outlines(box: TrueBox, size: Size) -> tuple[list[np.ndarray], Row]:
    """Each is [N, 2]. An object that has none gets its box, and is marked to be ignored."""
    given: Any = box.segmentation if isinstance(box.segmentation, list) else []
    given = [given] if given and not isinstance(given[0], list) else given
    outlines = [np.array(one, np.float64).reshape(-1, 2) for one in given]
    outlines = [one for one in outlines if len(one) > 2]
    if not all(np.isfinite(one).all() for one in outlines):
        raise ValueError("it holds something that is no number")
    left, top, width, height = box.bbox
    corners = np.array([[0, 0], [width, 0], [width, height], [0, height]]) + np.array([left, top])
    far = max(size)  # pycocotools takes memory for every pixel along an edge.
    clipped = [one.clip(-far, 2 * far) for one in outlines or [corners]]
    return clipped, {} if outlines else {"iscrowd": 1}


def _hull(corners: np.ndarray) -> Row:
    hull = cv2.convexHull(np.array(corners, np.float32).reshape(4, 2))
    return {"hull": hull, "area": cv2.contourArea(hull)}


_SHAPES = (
    Shape("mask", "segm", "segmentation", _found_masks, _true_mask),
    Shape("keypoint", "keypoints", "keypoints", _found_keypoints, _true_keypoints),
    Shape("rotated", "rotated", "segmentation", _found_corners, _true_corners),
)
