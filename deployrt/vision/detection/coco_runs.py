"""Running pycocotools on rows of truth and of findings."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from deployrt.extras import require
from deployrt.ops.image.plan import Size

Row = dict[str, Any]  # COCO's keys. Images and categories are numbered from 0.


def run_coco(
    kind: str, true_rows: list[Row], found_rows: list[Row], sizes: Sequence[Size], categories: int
) -> Any:
    """The finished ``COCOeval``. ``kind`` is "bbox", "segm", "keypoints" or "rotated"."""
    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools has no quiet mode.
        sides = (_data_set(rows, sizes, categories) for rows in (true_rows, found_rows))
        evaluator = require("pycocotools.cocoeval", "eval").COCOeval(
            *sides, "bbox" if kind == "rotated" else kind
        )
        if kind == "rotated":
            evaluator.computeIoU = lambda *key: _rotated_overlaps(evaluator, key)
        if kind == "keypoints":
            joints = len(true_rows[0]["keypoints"]) // 3
            if joints != len(evaluator.params.kpt_oks_sigmas):  # Those are for COCO's people.
                evaluator.params.kpt_oks_sigmas = np.full(joints, 1 / joints)
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
    return evaluator


def _data_set(rows: list[Row], sizes: Sequence[Size], categories: int) -> Any:
    data_set = require("pycocotools.coco", "eval").COCO()
    data_set.dataset = {
        "images": [{"id": n, "height": size[0], "width": size[1]} for n, size in enumerate(sizes)],
        "categories": [{"id": place} for place in range(categories)],
        # It takes an annotation with the id 0 for a miss.
        "annotations": [{**row, "id": place} for place, row in enumerate(rows, 1)],
    }
    data_set.createIndex()
    return data_set


def _rotated_overlaps(evaluator: Any, key: tuple[int, int]) -> np.ndarray:
    """As ``computeIoU``: [finding, truth], the best finding first, and a crowd's by the finding."""
    found = sorted(evaluator._dts[key], key=lambda row: -row["score"])
    found, truth = found[: evaluator.params.maxDets[-1]], evaluator._gts[key]
    overlaps = np.zeros((len(found), len(truth)))
    if overlaps.size:
        boxes = ([row["bbox"] for row in rows] for rows in (found, truth))
        upright = require("pycocotools.mask", "eval").iou(*boxes, [0] * len(truth))
        for i, j in zip(*np.nonzero(upright), strict=True):
            shared = cv2.intersectConvexConvex(found[i]["hull"], truth[j]["hull"])[0]
            union = found[i]["area"] + (0 if truth[j]["iscrowd"] else truth[j]["area"] - shared)
            overlaps[i, j] = shared / union if union > 0 else 0
    return overlaps
