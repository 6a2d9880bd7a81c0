"""A detector of people, and then a keypoint model on each."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from deployrt.configs.labels import Labels, given_labels
from deployrt.errors import ModelError, OptionError
from deployrt.ops.thresholds import check_fraction
from deployrt.option import RuntimeOption
from deployrt.results.keypoints import KeyPointDetectionResult
from deployrt.vision.clues import Evidence, Rank
from deployrt.vision.composite import Composite
from deployrt.vision.composite_spec import CompositeSpec
from deployrt.vision.detection.model import Detector
from deployrt.vision.group import Group
from deployrt.vision.keypointdetection.people import people_among, poses_of
from deployrt.vision.keypointdetection.scoring import PoseScorer
from deployrt.vision.keypointdetection.tinypose import PPTinyPose, joint_count
from deployrt.vision.pipeline.decoder import Use
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.tiles.hint import no_hint

_PEOPLE_AT_ONCE = 8


class PeopleSettings(NamedTuple):
    """What to ask of the parts, which may change their own settings meanwhile."""

    use: Use = "call"
    for_detector: tuple[tuple[str, Any], ...] = ()
    use_dark: bool | None = None
    least_score: float = 0.0  # A person's box must score more.


@dataclass(frozen=True)
class PeopleSpec(CompositeSpec[PeopleSettings]):
    @property
    def keywords(self) -> dict[str, float]:
        found = zip(self.parts, self.for_parts(self.settings), strict=True)
        return {k: v for part, one in found for k, v in part.decoder.keywords(one).items()}

    def settle(self, use: Use, given: Mapping[str, Any]) -> PeopleSettings:
        own = self.settings
        if use == "call" and not given:
            return own
        merged = {"use_dark": own.use_dark, **dict(own.for_detector), **given}
        use_dark, use = merged.pop("use_dark"), own.use if use == "call" else use
        settings = PeopleSettings(use, tuple(sorted(merged.items())), use_dark, own.least_score)
        self.for_parts(settings)  # They refuse what they cannot take.
        return settings

    def for_parts(self, settings: PeopleSettings) -> tuple[Any, Any]:
        detector, pose = self.parts
        return (
            detector.settings_for(settings.use, **dict(settings.for_detector)),
            pose.settings_for(use_dark=settings.use_dark),
        )


def _spec(detector: ModelSpec, pose: ModelSpec, labels: tuple[str, ...]) -> PeopleSpec:
    roles, parts, batches = ("detection", "pose"), (detector, pose), (1, _PEOPLE_AT_ONCE)
    return PeopleSpec(PPTinyPosePipeline, roles, parts, PeopleSettings(), labels, batches)


def recognise(group: Group) -> Evidence | None:
    if len(group.members) == 2 and set(map(group.task_of, group.members)) == {
        "detect",
        "keypoints",
    }:
        return Evidence(Rank.METADATA, "it holds a detector and a keypoint model")
    return None


def describe(
    group: Group, option: RuntimeOption | None, *, labels: Labels | None = None
) -> PeopleSpec:
    if not recognise(group):
        raise ModelError(f"{group.name} must hold two models: a detector and PP-TinyPose")
    members = sorted(group.members, key=lambda member: group.task_of(member) != "detect")
    detector, pose = map(group.spec_of, members)
    return _spec(detector, pose, pose.labels if labels is None else given_labels(labels))


class PPTinyPosePipeline(Composite[KeyPointDetectionResult]):
    """The joints of everybody that ``det_model`` finds. It shares both models, and takes the
    keywords of both."""

    task = "keypoints"

    def __init__(
        self, det_model: Detector | None = None, pptinypose_model: PPTinyPose | None = None
    ) -> None:
        if not isinstance(det_model, Detector) or not isinstance(pptinypose_model, PPTinyPose):
            raise OptionError(
                f"Give a loaded detector and a PPTinyPose, not {type(det_model).__name__} and "
                f"{type(pptinypose_model).__name__}. deployrt.load takes a folder that holds both."
            )
        spec = _spec(det_model.spec, pptinypose_model.spec, pptinypose_model.labels)
        super().__init__(spec, (det_model, pptinypose_model))

    def predict(
        self, image: Any = None, *, input_image: Any = None, **keywords: Any
    ) -> KeyPointDetectionResult:
        """``input_image`` is FastDeploy's name for the image."""
        return super().predict(input_image if image is None else image, **keywords)

    _task_predict = predict

    def run_one(self, pixels: np.ndarray, settings: PeopleSettings) -> KeyPointDetectionResult:
        spec, (detector, pose) = self.spec, self.parts
        assert isinstance(spec, PeopleSpec)
        for_detector, for_pose = spec.for_parts(settings)
        with no_hint():  # It would advise tile=, which a pipeline does not take.
            people = people_among(self.run_part(detector, [pixels], for_detector)[0])
        people, joints = people[people[:, 4] > settings.least_score], joint_count(pose.spec)
        if settings.use == "loose":  # Of the many candidates, only the boxes are compared.
            unplaced = np.zeros((len(people), joints, 3), np.float32)
            return KeyPointDetectionResult.from_arrays(unplaced, people)
        return poses_of(pixels, people, partial(self.run_part, pose, settings=for_pose), joints)

    @property
    def detection_model_score_threshold(self) -> float:
        """A person's box must score more than this, besides the detector's own threshold."""
        return self.spec.settings.least_score

    @detection_model_score_threshold.setter
    def detection_model_score_threshold(self, value: float) -> None:
        check_fraction("detection_model_score_threshold", value)
        self.spec = replace(self.spec, settings=self.spec.settings._replace(least_score=value))

    @classmethod
    def scorer(cls, spec: Any, annotations: str | os.PathLike[str]) -> PoseScorer:
        """COCO's keypoint mAP."""
        return PoseScorer(annotations, spec.labels)
