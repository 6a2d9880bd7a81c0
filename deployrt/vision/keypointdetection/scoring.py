"""COCO's keypoint mAP."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from deployrt.errors import InputError
from deployrt.ops.image.plan import Size
from deployrt.vision.detection.scoring import CocoScorer
from deployrt.vision.scoring import Scores

_SHOWN = {"keypoint mAP": "map", "mAP50": "map50", "mAP75": "map75", "recall": "mar20"}


class PoseScorer(CocoScorer):
    """Takes ``KeyPointDetectionResult``s, and scores no boxes."""

    def images(self, folder: Path) -> list[Path]:
        paths, truth = super().images(folder), self._tally.truth
        matched = set(self._tally.category_of.values())
        if not any(box.keypoints for box in truth.boxes if box.category_id in matched):
            raise InputError(f"{truth.path} holds no keypoints, so there is nothing to score.")
        return paths

    def add(self, result: Any, size: Size) -> None:
        people = result.to_detections()
        if len(people) and result._people is not None:  # Doubtful joints rank a good box low.
            sureness = people.keypoints_array[..., 2].mean(axis=1)
            people.scores = (people.scores_array * sureness).tolist()
        super().add(people, size)

    def finish(self) -> Scores:
        metrics, _ = self._tally.shape_scores(self._tally.shapes[0])
        totals: list[tuple[object, ...]] = [
            (title, "-" if (value := metrics[f"keypoint_{name}"]) is None else f"{value:.3f}")
            for title, name in _SHOWN.items()
        ]
        totals.append(("scored", f"{len(self._tally.truth.images)} images"))
        return Scores(metrics, (), (), [totals])

    def describe(self, settings: Any) -> dict[str, Any]:
        return {**dict(getattr(settings, "for_detector", ())), "use_dark": settings.use_dark}
