"""COCO's keypoint mAP."""

from __future__ import annotations

from typing import Any

from deployrt.ops.image.plan import Size
from deployrt.vision.detection.scoring import CocoScorer
from deployrt.vision.scoring import Scores


class PoseScorer(CocoScorer):
    """Takes ``KeyPointDetectionResult``s. The figures for boxes follow those for keypoints."""

    def add(self, result: Any, size: Size) -> None:
        people = result.to_detections()
        if result._people is not None:  # A good box with doubtful joints should rank low.
            sureness = people.keypoints_array[..., 2].mean(axis=1) if len(people) else 1
            people.scores = (people.scores_array * sureness).tolist()
        super().add(people, size)

    def finish(self) -> Scores:
        scores = super().finish()
        first = {name: one for name, one in scores.metrics.items() if name.startswith("keypoint")}
        return scores._replace(metrics=first | scores.metrics)

    def describe(self, settings: Any) -> dict[str, Any]:
        given = dict(getattr(settings, "for_detector", ()))
        return {**given, "use_dark": settings.use_dark}
