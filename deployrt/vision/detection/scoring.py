"""A detector's COCO mAP, computed by pycocotools."""

from __future__ import annotations

import os
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any

from deployrt.configs.annotations import Annotations, Id
from deployrt.errors import InputError
from deployrt.extras import require
from deployrt.log import logger
from deployrt.ops.image.plan import Size
from deployrt.ops.nms.settings import NmsSettings
from deployrt.results.detection import DetectionResult
from deployrt.vision.detection.data_sets import read_data_set
from deployrt.vision.detection.shape_scoring import Shape
from deployrt.vision.detection.tally import ClassScore, Tally
from deployrt.vision.scoring import Scores, some_of


class CocoScorer:
    """Scores the classes that the model shares, by name, with the annotations: their boxes, and
    their masks, keypoints or rotated boxes if both sides have such."""

    _tally: Tally

    def __init__(
        self, annotations: str | os.PathLike[str] | Annotations, labels: Sequence[str]
    ) -> None:
        require("pycocotools", "eval")
        self._annotations, self._labels = annotations, labels
        if isinstance(annotations, Annotations):
            self._tally = Tally(annotations, match_classes(annotations, labels))

    def images(self, folder: Path) -> list[Path]:
        """Only now is a file read, since most forms of the truth need the images' names."""
        if not isinstance(self._annotations, Annotations):
            path = Path(self._annotations)
            truth = read_data_set(path, None if folder == path else folder, self._labels)
            self._tally = Tally(truth, match_classes(truth, self._labels))
        return self._tally.truth.image_paths(folder)

    def only(self, places: Sequence[int]) -> CocoScorer:
        """A new scorer, with no results yet, for these of ``images`` in this order."""
        fewer = copy(self)
        fewer._annotations = self._tally.truth.only(places)
        fewer._tally = Tally(fewer._annotations, self._tally.category_of)
        return fewer

    def add(self, result: DetectionResult, size: Size) -> None:
        self._tally.add(result, size)

    def finish(self) -> Scores:
        tally = self._tally
        metrics, classes, curves = tally.box_scores()
        metrics |= curves.best()
        header = ["class", "boxes", "AP", "AP50"]
        rows = [[one.name, one.boxes, f"{one.ap:.3f}", f"{one.ap50:.3f}"] for one in classes]
        for shape in tally.shapes:
            figures, by_class = tally.shape_scores(shape)
            metrics |= figures
            header.append(f"{shape.name} AP")
            for row, ap in zip(rows, by_class, strict=True):
                row.append(_shown(ap))
        unscored = _unscored(tally.truth, tally.category_of)
        totals = [
            *_totals(metrics, tally.shapes),
            ("scored", f"{len(classes)} classes in {len(tally.truth.images)} images"),
            *[("not scored", ", ".join(unscored))] * bool(unscored),
        ]
        table = [tuple[object, ...](header), *map(tuple, rows)]
        return Scores(metrics, classes, unscored, [table, totals], curves)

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
    tally = Tally(truth, category_of)
    for result, image in zip(results, truth.images.values(), strict=True):
        tally.add(result, image.size or (0, 0))
    return tally.box_scores()[:2]


def _totals(metrics: dict[str, float | None], shapes: list[Shape]) -> list[tuple[object, ...]]:
    shown = {name: _shown(value) for name, value in metrics.items()}
    sizes = ", ".join(f"{size} {shown[f'map_{size}']}" for size in ("small", "medium", "large"))
    rows: list[tuple[object, ...]] = [
        ("mAP", shown["map"]),
        ("mAP50", shown["map50"]),
        ("mAP75", shown["map75"]),
        ("by size", sizes),
        ("recall", shown["mar100"]),
    ]
    if (conf := metrics["best_f1_conf"]) is not None:
        both = ", ".join(f"{name} {shown[f'best_f1_{name}']}" for name in ("precision", "recall"))
        rows.append(("best F1", f"{shown['best_f1']} at --conf {conf:.8g} ({both})"))
    for name in (shape.name for shape in shapes):
        rows += [(f"{name} mAP{iou}", shown[f"{name}_map{iou}"]) for iou in ("", "50")]
    return rows


def _shown(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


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
