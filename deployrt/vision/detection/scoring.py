"""A detector's COCO mAP, computed by pycocotools."""

from __future__ import annotations

import contextlib
import io
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from deployrt.configs.annotations import Annotations, Id, read_annotations
from deployrt.errors import InputError
from deployrt.extras import require
from deployrt.log import logger, warn_once
from deployrt.ops.image.plan import Size
from deployrt.ops.nms.settings import NmsSettings
from deployrt.results.detection import DetectionResult
from deployrt.vision.scoring import Scores, some_of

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


class CocoScorer:
    """Scores the classes that the model shares, by name, with the annotations."""

    def __init__(
        self, annotations: str | os.PathLike[str] | Annotations, labels: Sequence[str]
    ) -> None:
        require("pycocotools", "eval")
        if not isinstance(annotations, Annotations):
            annotations = read_annotations(annotations)
        self._truth = annotations
        self._category_of = match_classes(self._truth, labels)
        self._listed = list(self._truth.images.values())
        self._results: list[DetectionResult] = []

    def images(self, folder: Path) -> list[Path]:
        return self._truth.image_paths(folder)

    def add(self, result: DetectionResult, size: Size) -> None:
        if self._listed[len(self._results)].size not in (None, size):
            warn_once(
                f"Some images are not of the size that {self._truth.path} gives. If they were "
                "resized or rotated after they were annotated, the score is too low."
            )
        self._results.append(result)

    def finish(self) -> Scores:
        metrics, classes = score(self._truth, self._results, self._category_of)
        unscored = _unscored(self._truth, self._category_of)
        shown = {name: "-" if value is None else f"{value:.3f}" for name, value in metrics.items()}
        sizes = ", ".join(f"{size} {shown[f'map_{size}']}" for size in ("small", "medium", "large"))
        rows = [(one.name, one.boxes, f"{one.ap:.3f}", f"{one.ap50:.3f}") for one in classes]
        totals: list[tuple[object, ...]] = [
            ("mAP", shown["map"]),
            ("mAP50", shown["map50"]),
            ("mAP75", shown["map75"]),
            ("by size", sizes),
            ("recall", shown["mar100"]),
            ("scored", f"{len(classes)} classes in {len(self._listed)} images"),
            *[("not scored", ", ".join(unscored))] * bool(unscored),
        ]
        return Scores(
            metrics, classes, unscored, [[("class", "boxes", "AP", "AP50"), *rows], totals]
        )

    def describe(self, settings: NmsSettings) -> dict[str, Any]:
        return {
            "conf": round(settings.score_threshold, 6),
            "iou": round(settings.iou_threshold, 6) if settings.method == "hard" else None,
            "max_boxes": settings.keep_top_k,
        }


def match_classes(truth: Annotations, labels: Sequence[str]) -> dict[int, Id]:
    """The category of each class to score. Ids never decide: they differ between data sets."""
    if not truth.boxes:
        raise InputError(f"{truth.path} holds no boxes, so there is nothing to score.")
    in_use = {box.category_id for box in truth.boxes}
    matches = {label: found for label, found in truth.match(labels).items() if found in in_use}
    if not matches:
        wanted = [name for category, name in truth.categories.items() if category in in_use]
        raise InputError(
            f"Classes are matched by name, and the model ({some_of(labels) or 'no names'}) shares "
            f"none with the boxes in {truth.path} ({some_of(wanted)}). Name the model's classes "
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
            some_of(names),
        )
    return names
