"""A whole page: find its lines, turn them upright, and read them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from deployrt.errors import ModelError, OptionError
from deployrt.ops.text.regions import crop_line, in_reading_order
from deployrt.ops.thresholds import check_fraction
from deployrt.option import RuntimeOption
from deployrt.results.ocr import LINE, OCRResult
from deployrt.vision.clues import Evidence, Rank
from deployrt.vision.composite import Composite
from deployrt.vision.composite_spec import CompositeSpec
from deployrt.vision.group import Group
from deployrt.vision.ocr import specs
from deployrt.vision.ocr.model import (
    LINES_IN_A_BATCH,
    DirectionClassifier,
    TextDetector,
    TextRecognizer,
)
from deployrt.vision.ocr.scoring import TextScorer
from deployrt.vision.ocr.specs import DETECTION, DIRECTION, RECOGNITION, ROLES
from deployrt.vision.pipeline.decoder import Use
from deployrt.vision.pipeline.spec import ModelSpec


@dataclass(frozen=True)
class PageSettings:
    conf_threshold: float = 0.5  # Lines that are read with a lower score are dropped.
    # Those of each part, where a call has changed them. Otherwise the part's own apply.
    of_parts: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        check_fraction("conf_threshold", self.conf_threshold)


@dataclass(frozen=True)
class OcrSpec(CompositeSpec[PageSettings]):
    @classmethod
    def of(cls, model: type[PPOCR], parts: Sequence[ModelSpec], conf_threshold: float) -> OcrSpec:
        roles = ROLES if len(parts) == len(ROLES) else (DETECTION, RECOGNITION)
        batches = (1, *[LINES_IN_A_BATCH] * (len(parts) - 1))
        return cls(model, roles, tuple(parts), PageSettings(conf_threshold), (LINE,), batches)

    def _settled_parts(self) -> Sequence[ModelSpec]:
        changed = zip(self.parts, self.settings.of_parts, strict=False)
        return [replace(part, settings=settings) for part, settings in changed] or self.parts

    @property
    def keywords(self) -> dict[str, float]:
        theirs = (item for part in self._settled_parts() for item in part.keywords.items())
        return {"conf_threshold": self.settings.conf_threshold, **dict(theirs)}

    def settle(self, use: Use, given: Mapping[str, Any]) -> PageSettings:
        if use != "loose" and not given:
            return self.settings
        self.refuse_unknown(given)
        of_parts = tuple(
            part.settings_for(use, **{name: given.get(name) for name in part.keywords})
            for part in self._settled_parts()
        )
        least = given.get("conf_threshold", self.settings.conf_threshold)
        return PageSettings(0.0 if use == "loose" else least, of_parts)


class PPOCR(Composite[OCRResult]):
    """Its parts are a detector, maybe a direction classifier, and a recogniser."""

    task = "ocr"
    _least_score = PageSettings.conf_threshold

    def __init__(
        self,
        det_model: TextDetector | None = None,
        cls_model: DirectionClassifier | None = None,
        rec_model: TextRecognizer | None = None,
    ) -> None:
        """It shares the models, so later changes to their settings count, and closes them."""
        for name, model, kind, said in (
            ("det_model", det_model, TextDetector, "a TextDetector or DBDetector"),
            (
                "cls_model",
                cls_model,
                DirectionClassifier | None,
                "a DirectionClassifier, Classifier or None",
            ),
            ("rec_model", rec_model, TextRecognizer, "a TextRecognizer or Recognizer"),
        ):
            if not isinstance(model, kind):
                raise OptionError(
                    f"{name} must be {said}, not {type(model).__name__}. "
                    "deployrt.load takes a folder of models."
                )
        parts = [model for model in (det_model, cls_model, rec_model) if model is not None]
        super().__init__(
            OcrSpec.of(type(self), [part.spec for part in parts], self._least_score), parts
        )

    def predict(self, image: Any = None, *, input_image: Any = None, **keywords: Any) -> OCRResult:
        """``input_image`` is FastDeploy's name for the image."""
        return super().predict(input_image if image is None else image, **keywords)

    _task_predict = predict

    def run_one(self, pixels: np.ndarray, settings: PageSettings) -> OCRResult:
        detector, *classifier, recognizer = self.parts
        of_parts = settings.of_parts or [part.spec.settings for part in self.parts]
        (found,) = self.run_part(detector, [pixels], of_parts[0])
        boxes, interpolation = found.boxes, cv2.INTER_CUBIC
        if of_parts[0].as_fastdeploy:
            boxes, interpolation = in_reading_order(boxes), cv2.INTER_LINEAR
        lines = [crop_line(pixels, box, interpolation) for box in boxes]
        directions = self.run_part(classifier[0], lines) if classifier else []
        for row, direction in enumerate(directions):
            if direction.cls_labels[0] and direction.cls_scores[0] > of_parts[1].cls_thresh:
                lines[row] = cv2.rotate(lines[row], cv2.ROTATE_180)
        page = OCRResult.joined([OCRResult(boxes), *directions, *self.run_part(recognizer, lines)])
        return page.filter(settings.conf_threshold)

    @classmethod
    def scorer(cls, spec: OcrSpec, annotations: str | os.PathLike[str]) -> TextScorer:
        """From PaddleOCR's label files."""
        return TextScorer(annotations, "PPOCR")


def recognise(group: Group) -> Evidence | None:
    if {DETECTION, RECOGNITION} <= {*map(specs.role_of, group.members)}:
        return Evidence(Rank.SHAPE, "one of its models gives a map, and another a line's steps")
    return None


def describe(
    group: Group,
    option: RuntimeOption | None,
    *,
    label_path: str | os.PathLike[str] | None = None,
    use_space_char: bool = True,
    line_height: int | None = None,
    max_side_len: int | None = None,
    det_db_score_mode: str = "fast",
    use_dilation: bool = False,
    use_angle_cls: bool = True,
) -> OcrSpec:
    roles = [specs.role_of(member) for member in group.members]
    by_role = dict(zip(roles, group.members, strict=True))
    if len(by_role) < len(roles) or by_role.keys() - {DIRECTION} != {DETECTION, RECOGNITION}:
        found = ", ".join(
            f"{Path(member.name).relative_to(Path(group.name).absolute())} ({role or 'unknown'})"
            for role, member in zip(roles, group.members, strict=True)
        )
        raise ModelError(
            f"{group.name} must hold one model for text detection, one for recognition and at "
            f"most one for the direction, but holds {found}"
        )
    parts = [
        specs.describe_detector(
            by_role[DETECTION],
            option,
            max_side_len=max_side_len,
            det_db_score_mode=det_db_score_mode,
            use_dilation=use_dilation,
        ),
        specs.describe_recognizer(
            by_role[RECOGNITION],
            option,
            label_path=label_path,
            use_space_char=use_space_char,
            line_height=line_height,
        ),
    ]
    if use_angle_cls and DIRECTION in by_role:
        parts.insert(1, specs.describe_classifier(by_role[DIRECTION], option))
    return OcrSpec.of(PPOCR, parts, PageSettings.conf_threshold)
