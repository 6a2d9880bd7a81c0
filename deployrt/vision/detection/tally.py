"""A detector's findings beside the truth, gathered image by image, and their figures."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

from deployrt.configs.annotations import Annotations, Id, TrueBox
from deployrt.errors import InputError
from deployrt.log import logger, warn_once
from deployrt.ops.image.plan import Size
from deployrt.results.curves import Curves
from deployrt.results.detection import DetectionResult
from deployrt.vision.detection.coco_runs import Row, run_coco
from deployrt.vision.detection.shape_scoring import Shape, shapes_of

# In the order of pycocotools' summaries.
_METRICS = (
    *("map", "map50", "map75", "map_small", "map_medium", "map_large"),
    *("mar1", "mar10", "mar100", "mar_small", "mar_medium", "mar_large"),
)
_KEYPOINT_METRICS = (
    *("map", "map50", "map75", "map_medium", "map_large"),
    *("mar20", "mar50", "mar75", "mar_medium", "mar_large"),
)

Metrics = dict[str, float | None]


class ClassScore(NamedTuple):
    name: str
    boxes: int
    ap: float
    ap50: float


class Tally:
    """It keeps rows, not results, whose masks would fill the memory."""

    def __init__(self, truth: Annotations, category_of: dict[int, Id]) -> None:
        self.truth, self.category_of = truth, category_of
        self.shapes: list[Shape] = []  # What both sides have besides boxes.
        matched = set(category_of.values())
        scored = [category for category in truth.categories if category in matched]
        self._number = {category: place for place, category in enumerate(scored)}
        self._counts = Counter(box.category_id for box in truth.boxes if not box.iscrowd)
        self._images = list(truth.images.items())
        self._boxes: dict[Id, list[TrueBox]] = defaultdict(list)
        for box in truth.boxes:
            if box.category_id in matched:
                self._boxes[box.image_id].append(box)
        self._sizes: list[Size] = []
        self._true: dict[str, list[Row]] = defaultdict(list)  # By COCO's name of their kind.
        self._found: dict[str, list[Row]] = defaultdict(list)

    def add(self, result: DetectionResult, size: Size) -> None:
        """The result of the next annotated image."""
        if not self._sizes:
            self.shapes = [shape for shape in shapes_of(result) if self._is_annotated(shape)]
        place = len(self._sizes)
        image_id, image = self._images[place]
        if image.size not in (None, size):
            warn_once(
                f"Some images are not of the size that {self.truth.path} gives. If they were "
                "resized or rotated after they were annotated, the score is too low."
            )
        self._sizes.append(size)
        result = result.filter(classes=self.category_of)
        boxes = [
            one.scaled(size) if self.truth.is_relative else one for one in self._boxes[image_id]
        ]
        true = [self._true_row(place, box) for box in boxes]
        columns = result._bounds().tolist(), result.scores, result.label_ids
        found = [self._found_row(place, *row) for row in zip(*columns, strict=True)]
        self._true["bbox"] += true
        self._found["bbox"] += found
        joints = result.keypoints_array.shape[1]
        for shape in self.shapes:
            try:
                more = [shape.true(box, size, joints) for box in boxes]
            except (KeyError, TypeError, ValueError) as error:
                where = f"the {shape.field} of an object in {image.file_name}"
                raise InputError(f"{self.truth.path}: cannot use {where}: {error}.") from error
            self._true[shape.coco_kind] += map(dict.__or__, true, more)
            self._found[shape.coco_kind] += map(dict.__or__, found, shape.found(result))

    def box_scores(self) -> tuple[Metrics, tuple[ClassScore, ...], Curves]:
        evaluator = self._run("bbox")
        precision = self._precision(evaluator)
        classes = tuple(
            ClassScore(
                self.truth.categories[key],
                self._counts[key],
                float(one.mean()),
                float(one[0].mean()),
            )
            for key, one in precision.items()
        )
        commonest = sorted(precision, key=self._counts.__getitem__, reverse=True)
        by_class = {self.truth.categories[key]: precision[key][0] for key in commonest}
        curves = Curves.of(by_class, *_hits(evaluator), sum(one.boxes for one in classes))
        return _named(_METRICS, evaluator), classes, curves

    def shape_scores(self, shape: Shape) -> tuple[Metrics, list[float | None]]:
        """The figures, and the AP of each class that ``box_scores`` lists."""
        evaluator = self._run(shape.coco_kind)
        names = _KEYPOINT_METRICS if shape.coco_kind == "keypoints" else _METRICS
        by_class = [_known(one.mean()) for one in self._precision(evaluator).values()]
        return _named([f"{shape.name}_{name}" for name in names], evaluator), by_class

    def _is_annotated(self, shape: Shape) -> bool:
        boxes = [box for some in self._boxes.values() for box in some if not box.iscrowd]
        lacking = sum(not getattr(box, shape.field) for box in boxes)
        if lacking == len(boxes):
            logger.warning(
                "%s has no %s, so there is no %s mAP. Only upright boxes are scored.",
                *(
                    self.truth.path,
                    "keypoints" if shape.field == "keypoints" else "outlines",
                    shape.name,
                ),
            )
        elif lacking:
            logger.warning(
                "The %s mAP leaves out %d objects that have only a box", shape.name, lacking
            )
        return lacking < len(boxes)

    def _true_row(self, place: int, box: TrueBox) -> Row:
        ids = {"image_id": place, "category_id": self._number[box.category_id]}
        return ids | {"bbox": box.bbox, "area": box.area, "iscrowd": box.iscrowd}

    def _found_row(self, place: int, corners: list[float], score: float, label: int) -> Row:
        width, height = corners[2] - corners[0], corners[3] - corners[1]
        ids = {"image_id": place, "category_id": self._number[self.category_of[label]]}
        return ids | {"bbox": [*corners[:2], width, height], "area": width * height, "score": score}

    def _run(self, kind: str) -> Any:
        return run_coco(kind, self._true[kind], self._found[kind], self._sizes, len(self._number))

    def _precision(self, evaluator: Any) -> dict[Id, np.ndarray]:
        """[IoU, recall] for all sizes and the most boxes, of each class that has objects."""
        curves = evaluator.eval["precision"][..., 0, -1]
        return {key: curves[..., n] for key, n in self._number.items() if self._counts[key]}


def _hits(evaluator: Any) -> tuple[np.ndarray, np.ndarray]:
    """The score of each box that counts, and whether it is right at an IoU of 0.5."""
    scores, hits = [np.empty(0)], [np.empty(0, bool)]
    for one in evaluator.evalImgs:
        if one and one["aRng"] == evaluator.params.areaRng[0]:
            counts = ~one["dtIgnore"][0]
            scores.append(np.array(one["dtScores"])[counts])
            hits.append(one["dtMatches"][0][counts] > 0)
    return np.concatenate(scores), np.concatenate(hits)


def _named(names: Any, evaluator: Any) -> Metrics:
    return dict(zip(names, map(_known, evaluator.stats), strict=True))


def _known(value: float) -> float | None:
    return float(value) if value >= 0 else None
