"""What a detector found in one image."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from deployrt.results.agreement import Agreement, Tolerance
from deployrt.results.base import Classes, Summary
from deployrt.results.box_pairs import compare_rows
from deployrt.results.box_rows import best_first, names_of, plain_rows, tidied, tidy_rows
from deployrt.results.columns import ALWAYS, Columns
from deployrt.results.masks import Mask, rounded_windows
from deployrt.results.names import class_name, selected

if TYPE_CHECKING:
    from deployrt.results.drawing import Pen

__all__ = ["DetectionResult", "Mask", "class_name"]  # Pickles look for Mask here.


class DetectionResult(Columns):
    """Boxes (x1, y1, x2, y2 in the image's pixels), with a score and a class for each.

    ``boxes``, ``scores`` and ``label_ids`` are lists, as in FastDeploy, and may be edited or
    replaced. The ``*_array`` properties always show the same values.

    A result is true even when it is empty, because FastDeploy's is: there, ``if result:`` means
    "a prediction was made". Ask ``if len(result):`` or ``if result.boxes:`` for detections.
    """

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
        if self._only_fresh_boxes():
            return (tidy_rows if tidy else plain_rows)(self.names, **self._arrays)
        rows = zip(self.class_names, self.label_ids, self.scores, self.boxes, strict=True)
        found = [
            {"class": name, "label_id": label, "score": score, "box": box}
            for name, label, score, box in rows
        ]
        return tidied(found) if tidy else {"detections": found}

    def to_arrays(self) -> dict[str, np.ndarray]:
        """``boxes``, ``scores`` and ``label_ids``, read-only."""
        return {name: self._array(name) for name in ALWAYS}

    def summary(self) -> Summary:
        def lines() -> Iterator[str]:
            for row in self.to_dict(tidy=True)["detections"]:
                yield f"{row['score']:.2f}  {row['class']}  {[round(one) for one in row['box']]}"

        labels = best_first(self.label_ids_array.tolist(), self.scores_array.tolist())
        return Summary(Counter(names_of(self.names, labels)), lines())

    def plot(self, image: Any = None) -> np.ndarray:
        """A BGR copy of the image with the boxes, in lines and text that grow with the image."""
        from deployrt.results.drawing import Pen, canvas_of

        canvas = canvas_of(self._pixels(image))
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

    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray) -> DetectionResult:
        """A new result with the chosen rows. An integer gives a result of one row."""
        count = self._checked_length()
        rows = np.atleast_1d(
            range(count)[index] if isinstance(index, int) else np.arange(count)[index]
        )
        return self._take(rows)

    def __iter__(self) -> Iterator[DetectionResult]:
        # Rows of a snapshot: indexing self would convert its lists again for every row.
        snapshot = self[:]
        return (snapshot[row] for row in range(len(snapshot)))

    def __repr__(self) -> str:
        count = self._checked_length()
        corners = self.rotated_boxes or self.boxes_array.tolist()
        header = (
            "x1, y1, x2, y2, x3, y3, x4, y4" if self.rotated_boxes else "xmin, ymin, xmax, ymax"
        )
        header += ", score, label_id, mask_shape" if self.contain_masks else ", score, label_id"
        scores, labels = self.scores_array.tolist(), self.label_ids_array.tolist()
        masks = vars(self).get("masks", [])
        if self._masks is not None and "masks" not in vars(self):  # Only their shapes are printed.
            windows = rounded_windows(self.boxes_array).tolist()
            masks = [Mask([], [y2 - y1, x2 - x1]) for x1, y1, x2, y2 in windows]
        lines = [f"DetectionResult: [{header}]"]
        for row in range(count):
            first, *rest = (f"{value:.6f}" for value in (*corners[row], scores[row]))
            mask = [str(masks[row])] if self.contain_masks and masks else []
            lines.append(f"{first},{', '.join([*rest, str(labels[row]), *mask])}")
        return "\n".join(lines) + "\n"
