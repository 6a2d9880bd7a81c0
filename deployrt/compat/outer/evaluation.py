"""The older forms of ``jobs.evaluate_model``, which keep the model's current thresholds."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

from deployrt.configs.annotations import Annotations
from deployrt.errors import OptionError
from deployrt.jobs.evaluate import Evaluation, evaluate_model
from deployrt.log import warn_once
from deployrt.vision.model import Model


def evaluate(
    model: Model[Any],
    data_dir: str | os.PathLike[str],
    annotations: str | os.PathLike[str] | Annotations,
    *,
    labels: Sequence[str] | None = None,
    conf_threshold: float | None = None,
    nms_iou_threshold: float | None = None,
    batch_size: int = 1,
    on_image: Callable[[], object] = lambda: None,
) -> Evaluation:
    """Score ``model`` on the classes that it shares, by name, with the annotations.

    ``labels`` replaces the model's own class names. ``on_image`` is called after each image.
    """
    return evaluate_model(
        model,
        data_dir,
        cast(str, annotations),  # A detector's scorer also takes them as they were read.
        labels=labels,
        use="call",
        batch_size=batch_size,
        progress=lambda progress: progress.done and on_image(),
        conf_threshold=conf_threshold,
        nms_iou_threshold=nms_iou_threshold,
    )


def eval_detection(
    model: Model[Any],
    data_dir: str | os.PathLike[str],
    ann_file: str | os.PathLike[str],
    conf_threshold: float | None = None,
    nms_iou_threshold: float | None = None,
    plot: bool = False,
    batch_size: int = 1,
) -> dict[str, float | None]:
    """FastDeploy's form of ``evaluate``."""
    if plot:
        warn_once("eval_detection draws no plot, as in FastDeploy")
    evaluation = evaluate(
        model,
        data_dir,
        ann_file,
        conf_threshold=conf_threshold,
        nms_iou_threshold=nms_iou_threshold,
        batch_size=batch_size,
    )
    return {
        "bbox_mmap": evaluation.metrics["map"],
        "average_inference_time(s)": round(evaluation.seconds_per_image, 4),
    }


def eval_classify(
    model: Model[Any],
    image_file_path: str | os.PathLike[str],
    label_file_path: str | os.PathLike[str],
    topk: int = 5,
) -> dict[str, float | None]:
    """FastDeploy's top-1 or top-5 accuracy, from lines of a file's name and its class id."""
    if topk not in (1, 5):
        raise OptionError(f"topk must be 1 or 5, not {topk!r}")
    evaluation = evaluate_model(model, image_file_path, label_file_path, use="call", topk=topk)
    return {
        f"topk{topk}": evaluation.metrics[f"top{topk}"],
        f"topk{topk}_average_inference_time(s)": round(evaluation.seconds_per_image, 4),
    }


def find_images(truth: Annotations, folder: Path) -> list[Path]:
    """Every annotated image's file. A score over fewer would pass for the real one."""
    return truth.image_paths(folder)
