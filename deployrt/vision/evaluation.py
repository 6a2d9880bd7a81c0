"""A detector's COCO mAP, computed by pycocotools."""

from __future__ import annotations

import contextlib
import io
import math
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from deployrt.configs.annotations import Annotations, Id, read_annotations
from deployrt.errors import InputError, OptionError
from deployrt.extras import require
from deployrt.log import logger, warn_once
from deployrt.results.detection import DetectionResult
from deployrt.vision.prefetch import Detected, detect_each, read_images

if TYPE_CHECKING:
    from deployrt.vision.detection.model import Detector

__all__ = ["eval_detection", "evaluate"]

# In the order of pycocotools' summary.
_METRICS = (
    *("map", "map50", "map75", "map_small", "map_medium", "map_large"),
    *("mar1", "mar10", "mar100", "mar_small", "mar_medium", "mar_large"),
)


class ClassScore(NamedTuple):
    name: str
    boxes: int
    ap: float
    ap50: float


@dataclass(frozen=True)
class Evaluation:
    images: int
    metrics: dict[str, float | None]  # None where no annotated box is of that size.
    classes: tuple[ClassScore, ...]
    unscored: tuple[str, ...]  # Categories that have boxes, but no class in the model.
    seconds_per_image: float  # With file reading, after the first fifth of the images.


def evaluate(
    model: Detector,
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
    require("pycocotools", "eval")
    if batch_size < 1:
        raise OptionError(f"batch_size must be at least 1, not {batch_size}")
    truth = annotations if isinstance(annotations, Annotations) else read_annotations(annotations)
    paths = find_images(truth, Path(data_dir))
    category_of = match_classes(truth, labels or model.labels)
    results, times = [], [time.perf_counter()]
    detected = _detect(model, paths, conf_threshold, nms_iou_threshold, batch_size)
    for listed, (image, result) in zip(truth.images.values(), detected, strict=True):
        if listed.size not in (None, image.shape[:2]):
            warn_once(
                f"Some images are not of the size that {truth.path} gives. If they were resized or "
                "rotated after they were annotated, the score is too low."
            )
        results.append(result)
        times.append(time.perf_counter())
        on_image()
    warm_up = min(math.ceil(len(paths) / 5), len(paths) - 1) // batch_size * batch_size
    seconds = (times[-1] - times[warm_up]) / (len(paths) - warm_up)
    metrics, classes = score(truth, results, category_of)
    return Evaluation(len(paths), metrics, classes, _unscored(truth, category_of), seconds)


def eval_detection(
    model: Detector,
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


def find_images(truth: Annotations, folder: Path) -> list[Path]:
    """Every annotated image's file. A score over fewer would pass for the real one."""
    return truth.image_paths(folder)


def match_classes(truth: Annotations, labels: Sequence[str]) -> dict[int, Id]:
    """The category of each class to score. Ids never decide: they differ between data sets."""
    if not truth.boxes:
        raise InputError(f"{truth.path} holds no boxes, so there is nothing to score.")
    in_use = {box.category_id for box in truth.boxes}
    matches = {label: found for label, found in truth.match(labels).items() if found in in_use}
    if not matches:
        wanted = [name for category, name in truth.categories.items() if category in in_use]
        raise InputError(
            f"Classes are matched by name, and the model ({_some(labels) or 'no names'}) shares "
            f"none with the boxes in {truth.path} ({_some(wanted)}). Name the model's classes "
            "in order, with --labels FILE or evaluate(labels=...)."
        )
    return matches


def score(
    truth: Annotations, results: Sequence[DetectionResult], category_of: dict[int, Id]
) -> tuple[dict[str, float | None], tuple[ClassScore, ...]]:
    """Score one result for each annotated image."""
    # pycocotools needs ids of one type, and takes an annotation with the id 0 for a miss.
    image_number = {image_id: place for place, image_id in enumerate(truth.images)}
    matched = set(category_of.values())
    scored = [category for category in truth.categories if category in matched]
    number = {category: place for place, category in enumerate(scored)}
    true_rows = [
        box._replace(
            image_id=image_number[box.image_id], category_id=number[box.category_id]
        )._asdict()
        for box in truth.boxes
        if box.category_id in number
    ]
    found_rows = [
        {"image_id": place, "category_id": number[category_of[label]], **_coco_box(box, value)}
        for place, result in enumerate(results)
        for box, value, label in zip(result.boxes, result.scores, result.label_ids, strict=True)
        if label in category_of
    ]
    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools has no quiet mode.
        sides = (_data_set(rows, len(results), len(scored)) for rows in (true_rows, found_rows))
        evaluator = require("pycocotools.cocoeval", "eval").COCOeval(*sides, "bbox")
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
    metrics = {
        name: float(value) if value >= 0 else None
        for name, value in zip(_METRICS, evaluator.stats, strict=True)
    }
    counts = Counter(box.category_id for box in truth.boxes if not box.iscrowd)
    # [class, IoU, recall], for all sizes and 100 boxes.
    curves = np.moveaxis(evaluator.eval["precision"][..., 0, -1], 2, 0)
    return metrics, tuple(
        ClassScore(truth.categories[key], counts[key], float(curve.mean()), float(curve[0].mean()))
        for key, curve in zip(scored, curves, strict=True)
        if counts[key]
    )


def _detect(
    model: Detector, paths: list[Path], conf: float | None, iou: float | None, batch_size: int
) -> Iterator[Detected]:
    def checked(item: Any) -> Any:
        if isinstance(item, InputError):
            raise item
        return item

    with contextlib.closing(read_images(paths)) as frames:
        if batch_size == 1:
            yield from map(checked, detect_each(model, frames, conf, iou))
        while batch := list(map(checked, islice(frames, batch_size))):
            yield from zip(batch, model.batch_predict(batch, conf, iou), strict=True)


def _coco_box(corners: Sequence[float], value: float) -> dict[str, Any]:
    width, height = corners[2] - corners[0], corners[3] - corners[1]
    return {"bbox": [*corners[:2], width, height], "area": width * height, "score": value}


def _data_set(rows: list[dict[str, Any]], images: int, categories: int) -> Any:
    data_set = require("pycocotools.coco", "eval").COCO()
    data_set.dataset = {
        "images": [{"id": place} for place in range(images)],
        "categories": [{"id": place} for place in range(categories)],
        "annotations": [{**row, "id": place} for place, row in enumerate(rows, 1)],
    }
    data_set.createIndex()
    return data_set


def _unscored(truth: Annotations, category_of: dict[int, Id]) -> tuple[str, ...]:
    unmatched = {box.category_id for box in truth.boxes} - set(category_of.values())
    names = tuple(name for category, name in truth.categories.items() if category in unmatched)
    if names:
        logger.warning(
            "The score leaves out %d annotated categories that the model has no class for: %s",
            len(names),
            _some(names),
        )
    return names


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (", ..." if len(names) > 8 else "")
