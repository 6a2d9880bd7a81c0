"""What a detector found in one image."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from deployrt.errors import InputError
from deployrt.results.agreement import Agreement, Tolerance
from deployrt.results.base import Classes, Summary
from deployrt.results.box_pairs import compare_rows
from deployrt.results.box_rows import best_first, names_of, plain_rows, tidied, tidy_rows
from deployrt.results.names import class_name, selected

if TYPE_CHECKING:
    from deployrt.results.drawing import Pen

# The row shape and type of each column.
_COLUMNS = {
    "boxes": ((4,), np.float32),
    "scores": ((), np.float32),
    "label_ids": ((), np.int32),
}


@dataclass
class Mask:
    """An instance mask, cropped to its box: flat ``data`` of ``shape`` [height, width]."""

    data: list[int] = field(default_factory=list)
    shape: list[int] = field(default_factory=list)

    def __str__(self) -> str:
        return f"Mask({','.join(map(str, self.shape))})"


class DetectionResult:
    """Boxes (x1, y1, x2, y2 in the image's pixels), with a score and a class for each.

    ``boxes``, ``scores`` and ``label_ids`` are lists, as in FastDeploy, and may be edited or
    replaced. The ``*_array`` properties always show the same values.

    A result is true even when it is empty, because FastDeploy's is: there, ``if result:`` means
    "a prediction was made". Ask ``if len(result):`` or ``if result.boxes:`` for detections.
    """

    contain_masks: bool = False
    names: Sequence[str] = ()  # The model's class names, by label id.

    _arrays: dict[str, np.ndarray]

    def __init__(self) -> None:
        self._arrays = {name: np.empty((0, *row), kind) for name, (row, kind) in _COLUMNS.items()}

    @classmethod
    def from_arrays(
        cls, boxes: np.ndarray, scores: np.ndarray, label_ids: np.ndarray, names: Sequence[str] = ()
    ) -> DetectionResult:
        """Wrap float32 [K, 4], float32 [K] and int32 [K] arrays, without a copy or a check."""
        result = cls.__new__(cls)
        result._arrays = {"boxes": boxes, "scores": scores, "label_ids": label_ids}
        result.names = names
        return result

    # Made on first use: a frame that nobody reads as lists pays nothing for them.
    @cached_property
    def boxes(self) -> list[list[float]]:
        return self._arrays["boxes"].tolist()

    @cached_property
    def scores(self) -> list[float]:
        return self._arrays["scores"].tolist()

    @cached_property
    def label_ids(self) -> list[int]:
        return self._arrays["label_ids"].tolist()

    @cached_property
    def rotated_boxes(self) -> list[list[float]]:
        return []

    @cached_property
    def masks(self) -> list[Any]:
        return []

    @property
    def boxes_array(self) -> np.ndarray:
        """Read-only float32 [K, 4]."""
        return self._array("boxes")

    @property
    def scores_array(self) -> np.ndarray:
        """Read-only float32 [K]."""
        return self._array("scores")

    @property
    def label_ids_array(self) -> np.ndarray:
        """Read-only int32 [K]."""
        return self._array("label_ids")

    @property
    def class_names(self) -> list[str]:
        """Each row's class name, or its id as text where the model has no name for it."""
        return [class_name(self.names, label) for label in self.label_ids_array.tolist()]

    def filter(
        self, min_score: float | None = None, classes: Classes | None = None
    ) -> DetectionResult:
        """The rows that score at least ``min_score`` and are of ``classes``, by name or id."""
        self._checked_length()
        scores, labels = self.scores_array, self.label_ids_array
        return self[selected(scores, labels, self.names, min_score, classes)]

    def to_dict(self, tidy: bool = False) -> dict[str, Any]:
        """Plain values for JSON. ``tidy`` rounds them, puts the best first and adds counts."""
        if vars(self).keys().isdisjoint(_COLUMNS):
            return (tidy_rows if tidy else plain_rows)(self.names, **self._arrays)
        rows = zip(self.class_names, self.label_ids, self.scores, self.boxes, strict=True)
        found = [
            {"class": name, "label_id": label, "score": score, "box": box}
            for name, label, score, box in rows
        ]
        return tidied(found) if tidy else {"detections": found}

    def to_arrays(self) -> dict[str, np.ndarray]:
        """``boxes``, ``scores`` and ``label_ids``, read-only."""
        return {name: self._array(name) for name in _COLUMNS}

    def summary(self) -> Summary:
        def lines() -> Iterator[str]:
            for row in self.to_dict(tidy=True)["detections"]:
                yield f"{row['score']:.2f}  {row['class']}  {[round(one) for one in row['box']]}"

        labels = best_first(self.label_ids_array.tolist(), self.scores_array.tolist())
        return Summary(Counter(names_of(self.names, labels)), lines())

    def plot(self, image: Any) -> np.ndarray:
        """A BGR copy of the image with the boxes, in lines and text that grow with the image."""
        from deployrt.results.drawing import Pen, canvas_of

        canvas = canvas_of(image)
        return self[:]._draw(canvas, self.names, Pen.suiting(canvas))

    def _draw(self, canvas: np.ndarray, names: Sequence[str], pen: Pen) -> np.ndarray:
        from deployrt.results.drawing import draw_boxes

        corners = self.rotated_boxes or self.boxes_array[:, [0, 1, 2, 1, 2, 3, 0, 3]]
        outlines, masks = np.reshape(corners, (-1, 4, 2)), self.masks if self.contain_masks else []
        draw_boxes(canvas, outlines, self.scores_array, self.label_ids_array, masks, names, pen)
        return canvas

    def compare(
        self,
        reference: DetectionResult,
        tolerance: Tolerance,
        loose: tuple[DetectionResult, DetectionResult],
    ) -> Agreement:
        found, expected, *candidates = (
            np.column_stack(list(one.to_arrays().values())) for one in (self, reference, *loose)
        )
        return compare_rows(found, expected, candidates[0], candidates[1], tolerance)

    def __len__(self) -> int:
        return len(vars(self).get("scores", self._arrays["scores"]))

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray) -> DetectionResult:
        """A new result with the chosen rows. An integer gives a result of one row."""
        count = self._checked_length()
        rows = np.atleast_1d(
            range(count)[index] if isinstance(index, int) else np.arange(count)[index]
        )
        boxes = self.boxes_array
        part = self.from_arrays(
            boxes[rows] if len(boxes) else boxes,
            self.scores_array[rows],
            self.label_ids_array[rows],
            self.names,
        )
        part.contain_masks = self.contain_masks
        if self.rotated_boxes:
            part.rotated_boxes = [list(self.rotated_boxes[row]) for row in rows]
        if self.masks:
            part.masks = [self.masks[row] for row in rows]
        return part

    def __iter__(self) -> Iterator[DetectionResult]:
        # Rows of a snapshot: indexing self would convert its lists again for every row.
        snapshot = self[:]
        return (snapshot[row] for row in range(len(snapshot)))

    def __eq__(self, other: object) -> bool:
        """Whether the detections are the same. The table of names is not compared."""
        if not isinstance(other, DetectionResult):
            return NotImplemented
        return (
            all(np.array_equal(self._array(name), other._array(name)) for name in _COLUMNS)
            and self.rotated_boxes == other.rotated_boxes
            and self.masks == other.masks
            and self.contain_masks == other.contain_masks
        )

    def __repr__(self) -> str:
        count = self._checked_length()
        corners = self.rotated_boxes or self.boxes_array.tolist()
        header = (
            "x1, y1, x2, y2, x3, y3, x4, y4" if self.rotated_boxes else "xmin, ymin, xmax, ymax"
        )
        header += ", score, label_id, mask_shape" if self.contain_masks else ", score, label_id"
        scores, labels = self.scores_array.tolist(), self.label_ids_array.tolist()
        lines = [f"DetectionResult: [{header}]"]
        for row in range(count):
            first, *rest = (f"{value:.6f}" for value in (*corners[row], scores[row]))
            mask = [str(self.masks[row])] if self.contain_masks and self.masks else []
            lines.append(f"{first},{', '.join([*rest, str(labels[row]), *mask])}")
        return "\n".join(lines) + "\n"

    def _array(self, name: str) -> np.ndarray:
        # Read-only, since a write would be lost once the list exists.
        if name in vars(self):
            row, kind = _COLUMNS[name]
            values = vars(self)[name]
            try:
                array = np.array(values, kind).reshape(len(values), *row)
            except (TypeError, ValueError) as error:
                each = "four numbers" if row else "one number"
                raise InputError(f"The result's {name} must hold {each} a row: {error}") from error
        else:
            array = self._arrays[name].view()
        array.flags.writeable = False
        return array

    def _checked_length(self) -> int:
        lengths = {name: len(vars(self).get(name, self._arrays[name])) for name in _COLUMNS}
        lengths |= {name: len(getattr(self, name)) for name in ("rotated_boxes", "masks")}
        for optional in ("rotated_boxes", "masks", *["boxes"] * bool(self.rotated_boxes)):
            if not lengths[optional]:
                del lengths[optional]
        if len(set(lengths.values())) > 1:
            raise InputError(f"The result's lists differ in length: {lengths}")
        return len(self)
