"""FastDeploy's scoring of label maps."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from deployrt.jobs.evaluate import evaluate_model
from deployrt.vision.model import Model

_CLASSES = 19


def eval_segmentation(
    model: Model[Any], data_dir: str | os.PathLike[str], batch_size: int = 1
) -> dict[str, Any]:
    """Score on Cityscapes' "val" set. As in FastDeploy, a class that never occurs counts as 0, and
    a class's accuracy is its precision."""
    images, maps = (Path(data_dir, part, "val") for part in ("leftImg8bit", "gtFine"))
    evaluation = evaluate_model(model, images, maps, use="call", batch_size=batch_size)
    counts = np.zeros((max(_CLASSES, evaluation.classes[-1].label_id + 1), 3))
    for one in evaluation.classes:
        counts[one.label_id] = one.pixels, one.predicted, one.right
    true, predicted, right = counts.T
    iou = right / np.maximum(true + predicted - right, 1)
    accuracy, by_chance = right.sum() / true.sum(), true @ predicted / true.sum() ** 2
    return {
        "miou": iou.mean(),
        "category_iou": iou,
        "oacc": accuracy,
        "category_acc": right / np.maximum(predicted, 1),
        "kappa": (accuracy - by_chance) / (1 - by_chance) if by_chance < 1 else 1.0,
        "category_F1-score": 2 * right / np.maximum(true + predicted, 1),
        "average_inference_time(s)": round(evaluation.seconds_per_image, 4),
    }
