"""The class of every pixel."""

from __future__ import annotations

import base64
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from deployrt.errors import InputError, OptionError
from deployrt.results.agreement import Agreement, Tolerance
from deployrt.results.base import Classes, Summary
from deployrt.results.common import ResultBase
from deployrt.results.names import class_name, selected

_EXACT_COUNT = 2**24  # OpenCV counts in float32.
_PRINTED = 10  # Rows, and values in each.


class SegmentationResult(ResultBase):
    """``label_map_array`` is the map. FastDeploy's flat lists are made when they are first read,
    and from then on they count, with whatever is written to them."""

    names: Sequence[str] = ()  # The model's, by label id.

    def __init__(self) -> None:
        self.shape: list[int] = []  # Height and width.
        self.contain_score_map = False
        self._labels: np.ndarray = np.empty(0, np.uint8)
        self._scores: np.ndarray = np.empty(0, np.float32)

    @classmethod
    def from_arrays(
        cls, labels: np.ndarray, scores: np.ndarray | None = None
    ) -> SegmentationResult:
        """From [H, W] arrays, which are not copied: uint8 or uint16, and float32."""
        result = cls()
        result.shape, result._labels = list(labels.shape), labels
        if scores is not None:
            result.contain_score_map, result._scores = True, scores
        return result

    @cached_property
    def label_map(self) -> list[int]:
        return self._labels.ravel().tolist()

    @cached_property
    def score_map(self) -> list[float]:
        return self._scores.ravel().tolist()

    @property
    def label_map_array(self) -> np.ndarray:
        """[H, W]: uint8, or uint16 for ids over 255."""
        labels = self._shaped("label_map", self._labels)
        if labels.dtype in (np.uint8, np.uint16):
            return labels
        if labels.size and not 0 <= labels.min() <= labels.max() < 2**16:
            raise InputError("The label_map holds ids outside 0 to 65535")
        return labels.astype(np.uint8 if labels.max(initial=0) < 256 else np.uint16)

    @property
    def score_map_array(self) -> np.ndarray | None:
        """float32 [H, W], the score of each pixel's class, if ``store_score_map`` kept it."""
        if not self.contain_score_map:
            return None
        return self._shaped("score_map", self._scores).astype(np.float32, copy=False)

    def areas(self) -> dict[int, int]:
        """The number of pixels by label id, the largest first, without those filtered out."""
        labels = self.label_map_array.reshape(1, -1)
        bins = np.iinfo(labels.dtype).max + 1
        counts = np.zeros(bins, np.int64)
        for start in range(0, labels.size, _EXACT_COUNT):
            part = labels[:, start : start + _EXACT_COUNT]
            counts += cv2.calcHist([part], [0], None, [bins], [0, bins]).ravel().astype(np.int64)
        counts[-1] *= len(self.names) >= bins
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        return dict(zip(order.tolist(), counts[order].tolist(), strict=True))

    def mask(self, classes: Classes) -> np.ndarray:
        """bool [H, W]: the pixels of these classes, by name or id."""
        labels = self.label_map_array
        ids = np.arange(np.iinfo(labels.dtype).max + 1)
        return selected(ids, ids, self.names, None, classes)[labels]

    def filter(self, min_score: Any = None, classes: Classes | None = None) -> SegmentationResult:
        """Pixels that score less than ``min_score``, or are not of ``classes``, become 255, or
        65535 where that is a class."""
        labels, scores = self.label_map_array, self.score_map_array
        keep = np.ones(labels.shape, bool) if classes is None else self.mask(classes)
        if min_score is not None:
            if scores is None:
                raise OptionError("A label map has scores only if store_score_map is set")
            high = selected(scores.ravel(), labels.ravel(), self.names, min_score, None)
            keep &= high.reshape(keep.shape)
        labels = labels.astype(np.uint16 if len(self.names) > 255 else labels.dtype)
        labels[~keep] = np.iinfo(labels.dtype).max
        part = type(self).from_arrays(labels, None if scores is None else scores.copy())
        part.names = self.names
        return self._from_same_image(part)

    def to_dict(self, tidy: bool = False) -> dict[str, Any]:
        """Each class's area, and the map as a grey PNG in base64. ``tidy`` rounds and counts."""
        labels, rows = self.label_map_array, self._table()
        if tidy:
            rows = [{**row, "share": round(row["share"], 6)} for row in rows]
        png = cv2.imencode(".png", labels)[1].tobytes() if labels.size else b""
        return {
            **({"counts": Counter(row["class"] for row in rows)} if tidy else {}),
            "segments": rows,
            "label_map_png": base64.b64encode(png).decode(),
        }

    def _table(self) -> list[dict[str, Any]]:
        whole = self.label_map_array.size
        return [
            {
                "class": class_name(self.names, label),
                "label_id": label,
                "pixels": pixels,
                "share": pixels / whole,
            }
            for label, pixels in self.areas().items()
        ]

    def to_arrays(self) -> dict[str, np.ndarray]:
        """``label_map``, and ``score_map`` if it was kept."""
        labels, scores = self.label_map_array, self.score_map_array
        return {"label_map": labels, **({} if scores is None else {"score_map": scores})}

    def summary(self) -> Summary:
        rows = self._table()
        lines = (f"{row['share']:6.1%}  {row['class']}" for row in rows)
        return Summary(Counter(row["class"] for row in rows), lines)

    def plot(self, image: Any = None, *, tags: bool = True) -> np.ndarray:
        """A BGR copy of the image, tinted by class. ``tags`` lists the classes and their shares."""
        from deployrt.results.segmentation_drawing import draw_label_map

        return draw_label_map(self._pixels(image), self, tags)

    def compare(
        self,
        reference: SegmentationResult,
        tolerance: Tolerance,
        loose: tuple[SegmentationResult, SegmentationResult],
    ) -> Agreement:
        """The share of pixels that differ stands for the difference in score."""
        ours, theirs = self.label_map_array, reference.label_map_array
        share = float(np.mean(ours != theirs)) if ours.shape == theirs.shape else 1.0
        too_far = int(share > tolerance.score)
        return Agreement(len(reference), beyond_tolerance=too_far, score_difference=share)

    def __len__(self) -> int:
        """The number of classes that have a pixel."""
        return len(self.areas())

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SegmentationResult):
            return NotImplemented
        ours, theirs = self.to_arrays(), other.to_arrays()
        return ours.keys() == theirs.keys() and all(
            np.array_equal(ours[name], theirs[name]) for name in ours
        )

    def __repr__(self) -> str:
        text = _printed("Image masks", self.label_map_array, "d")
        if (scores := self.score_map_array) is not None:
            text += _printed("Score map", scores, "f")
        return f"{text}result shape is: [{' '.join(map(str, self.shape))}]"

    def _shaped(self, name: str, array: np.ndarray) -> np.ndarray:
        flat = np.asarray(vars(self).get(name, array))
        try:
            height, width = self.shape or (0, 0)
            return flat.reshape(height, width)
        except (TypeError, ValueError):
            raise InputError(
                f"The {name} has {flat.size} values, which do not fit the shape {self.shape}"
            ) from None


def _printed(title: str, array: np.ndarray, style: str) -> str:
    values = [f"{value:{style}}, " for value in array.flat[: _PRINTED**2].tolist()]
    rows = "".join(
        f"[{''.join(values[start : start + _PRINTED])}.....]\n"
        for start in range(0, len(values), _PRINTED)
    )
    return f"SegmentationResult {title} 10 rows x 10 cols: \n{rows}...........\n"
