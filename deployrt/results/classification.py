"""What a classifier takes an image for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from deployrt.errors import InputError
from deployrt.results.agreement import Agreement, Tolerance
from deployrt.results.base import Classes, MinScore, Summary
from deployrt.results.common import ResultBase
from deployrt.results.names import class_name, selected


@dataclass(repr=False)
class ClassifyResult(ResultBase):
    """The likeliest classes, best first. Like every result, it is true even when it is empty."""

    label_ids: list[int] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    feature: list[float] = field(default_factory=list)  # FastDeploy's; no model here fills it.
    names: Sequence[str] = field(default=(), compare=False)  # The model's, by label id.

    @classmethod
    def best_of(cls, scores: np.ndarray, topk: int, min_score: float = -np.inf) -> ClassifyResult:
        """From every class's score. Of equal scores, the lower id comes first."""
        if topk == 1:
            label = int(scores.argmax())
            passes = scores[label] >= np.float32(min_score)
            return cls([label], [scores.item(label)]) if passes else cls()
        last = max(len(scores) - topk, 0)
        best = np.flatnonzero(scores >= np.partition(scores, last)[last])
        best = best[np.argsort(-scores[best], kind="stable")[:topk]]
        best = best[scores[best] >= np.float32(min_score)]
        return cls(best.tolist(), scores[best].tolist())

    @property
    def class_names(self) -> list[str]:
        """Each row's class name, or its id as text where the model has no name for it."""
        return [class_name(self.names, label) for label in self.label_ids]

    def filter(
        self, min_score: MinScore | None = None, classes: Classes | None = None
    ) -> ClassifyResult:
        """The rows that score at least ``min_score`` and are of ``classes``, by name or id."""
        labels, scores = self.to_arrays().values()
        keep = selected(scores, labels, self.names, min_score, classes)
        part = type(self)(labels[keep].tolist(), scores[keep].tolist(), [*self.feature], self.names)
        return self._from_same_image(part)

    def to_dict(self, tidy: bool = False) -> dict[str, Any]:
        """Plain values for JSON. ``tidy`` rounds them and adds counts."""
        rows = [
            {"class": name, "label_id": label, "score": round(score, 6) if tidy else score}
            for name, label, score in self._rows()
        ]
        return {**({"counts": Counter(self.class_names)} if tidy else {}), "classes": rows}

    def to_arrays(self) -> dict[str, np.ndarray]:
        """``label_ids`` and ``scores``."""
        self._check_lengths()
        return {
            "label_ids": np.array(self.label_ids, np.int32),
            "scores": np.array(self.scores, np.float32),
        }

    def summary(self) -> Summary:
        lines = (f"{score:.2f}  {name}" for name, _, score in self._rows())
        return Summary(Counter(self.class_names), lines)

    def plot(self, image: Any = None) -> np.ndarray:
        """A BGR copy of the image with the classes listed in its top left corner."""
        from deployrt.results.drawing import Pen, canvas_of, draw_list

        canvas = canvas_of(self._pixels(image))
        labels, scores = self.to_arrays().values()
        draw_list(canvas, scores, labels, self.names, Pen.suiting(canvas))
        return canvas

    def compare(
        self,
        reference: ClassifyResult,
        tolerance: Tolerance,
        loose: tuple[ClassifyResult, ClassifyResult],
    ) -> Agreement:
        """Each class that either side lists must score alike on both. Their order may differ."""
        ours, theirs = (
            {label: score for one in side for _, label, score in one._rows()}
            for side in ((loose[0], self), (loose[1], reference))
        )
        tally = Agreement(len(reference))
        for label in {*self.label_ids, *reference.label_ids}:
            tally.missing += label not in ours
            tally.extra += label not in theirs
            if label in ours and label in theirs:
                difference = abs(ours[label] - theirs[label])
                tally.score_difference = max(tally.score_difference, difference)
                tally.beyond_tolerance += difference > tolerance.score
        tally.close_calls = int(tally.holds and self.label_ids[:1] != reference.label_ids[:1])
        return tally

    def __len__(self) -> int:
        return len(self.label_ids)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        labels = "".join(f"{label}, " for label in self.label_ids)
        scores = "".join(f"{score:.6f}, " for score in self.scores)
        return f"ClassifyResult(\nlabel_ids: {labels}\nscores: {scores}\n)"

    def _rows(self) -> list[tuple[str, int, float]]:
        self._check_lengths()
        return list(zip(self.class_names, self.label_ids, self.scores, strict=True))

    def _check_lengths(self) -> None:
        if len(self.label_ids) != len(self.scores):
            raise InputError(
                f"The result has {len(self.label_ids)} label_ids, but {len(self.scores)} scores"
            )
