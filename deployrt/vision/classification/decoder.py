"""From a classifier's scores to its result."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from deployrt.errors import ModelError
from deployrt.ops.image import values
from deployrt.ops.nms.candidates import nan_scores_error
from deployrt.ops.thresholds import HIGHEST_SCORE, check_fraction
from deployrt.results.classification import ClassifyResult
from deployrt.vision.pipeline.decoder import Decoder, Use
from deployrt.vision.pipeline.picture import Picture
from deployrt.vision.pipeline.spec import ModelSpec

Activation = Literal["", "softmax", "sigmoid"]

_ALL = 2**31 - 1
_TOPK_FOR = {"score": 5, "verify": 5}


@dataclass(frozen=True)
class ClassSettings:
    topk: int = 1
    conf_threshold: float = 0.0  # Classes that score less are left out.

    def __post_init__(self) -> None:
        check_fraction("conf_threshold", self.conf_threshold)
        # A request's numbers may all be floats.
        vars(self).update(topk=values.whole("topk", self.topk, most=_ALL))


@dataclass(frozen=True)
class ClassDecoder(Decoder[ClassSettings, ClassifyResult]):
    """Reads one output, [N, classes]."""

    outputs: tuple[str, ...]
    activation: Activation = ""  # What the network leaves out, if it gives logits.

    def decode(
        self, outputs: Sequence[np.ndarray], index: int, picture: Picture, settings: ClassSettings
    ) -> ClassifyResult:
        scores = self._activated(outputs[0][index])
        lowest, highest = scores[scores.argmin()], scores[scores.argmax()]  # Quicker than max().
        if math.isnan(highest):
            raise nan_scores_error()
        if lowest < 0 or highest > HIGHEST_SCORE:
            raise ModelError(
                f"The network gives values from {lowest:g} to {highest:g}, which are not scores "
                "from 0 to 1. Export it with its softmax, or run it with deployrt.Runtime."
            )
        return ClassifyResult.best_of(scores, settings.topk, settings.conf_threshold)

    def _activated(self, row: np.ndarray) -> np.ndarray:
        if not self.activation:
            return row
        logits = row.astype(np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            if self.activation == "sigmoid":
                return 1 / (1 + np.exp(-logits))
            weights = np.exp(logits - logits.max())
            return weights / weights.sum()

    def settings_for(self, spec: ModelSpec, use: Use, given: Mapping[str, Any]) -> ClassSettings:
        usual = {"topk": _TOPK_FOR[use]} if use in _TOPK_FOR else {}
        settings = super().settings_for(spec, use, {**usual, **given})
        return ClassSettings(_ALL) if use == "loose" else settings

    def describe(self, settings: ClassSettings) -> dict[str, Any]:
        return {"method": "best classes", **self.keywords(settings)}
