"""What a detector found in one image."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, overload

import numpy as np

from deployrt.results.adapters import box_table, supervision_detections
from deployrt.results.agreement import Agreement, Tolerance
from deployrt.results.base import Classes, MinScore, Summary
from deployrt.results.box_pairs import compare_rows
from deployrt.results.box_rows import (
    best_first,
    box_dict,
    names_of,
)
from deployrt.results.columns import Columns
from deployrt.results.masks import Mask, rounded_windows
from deployrt.results.names import class_name, selected
from deployrt.results.shape_pairs import shapes_alike

__all__ = ["DetectionResult", "Mask", "class_name"]  # Pickles look for Mask here.


class DetectionResult(Columns):
    """Boxes (x1, y1, x2, y2 in the image's pixels), with a score and a class for each.

    ``boxes``, ``scores`` and ``label_ids`` are lists, as in FastDeploy, and may be edited or
    replaced. The ``*_array`` properties always show the same values.

    Some models add ``masks``, ``keypoints_array`` or ``rotated_boxes``, and tracking adds
    ``track_ids``. Indexing and ``filter`` carry them all.

    A result is true even when it is empty, because FastDeploy's is: there, ``if result:`` means
    "a prediction was made". Ask ``if len(result):`` or ``if result.boxes:`` for detections.
    """

    @property
    def class_names(self) -> list[str]:
        """Each row's class name, or its id as text where the model has no name for it."""
        return [class_name(self.names, label) for label in self.label_ids_array.tolist()]

    def filter(
        self, min_score: MinScore | None = None, classes: Classes | None = None
    ) -> DetectionResult:
        """The rows that score at least ``min_score`` and are of ``classes``, by name or id.

        ``min_score`` may map classes to their own thresholds. The other classes then all stay.
        """
        self._checked_length()
        scores, labels = self.scores_array, self.label_ids_array
        return self._take(np.flatnonzero(selected(scores, labels, self.names, min_score, classes)))

    def to_dict(self, tidy: bool = False) -> dict[str, Any]:
        """Plain values for JSON. ``tidy`` rounds them, puts the best first and adds counts."""
        return box_dict(self, tidy)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """``boxes``, ``scores`` and ``label_ids``, read-only, and the other columns that there are.

        Masks are ``masks_rle``, COCO's compressed counts as bytes, in an image of ``mask_size``.
        """
        arrays = self._held()
        if (masks := self.instance_masks) is not None:
            counts = [one["counts"].encode() for one in masks.run_lengths()]
            arrays["masks_rle"] = np.array(counts, object)
            arrays["mask_size"] = np.array(masks.size, np.int32)
        return arrays

    def to_supervision(self) -> Any:
        """The ``supervision`` package's ``Detections``, with arrays of its own."""
        return supervision_detections(self)

    def summary(self) -> Summary:
        def lines() -> Iterator[str]:
            shapes = self.rotated_boxes_array if len(self.rotated_boxes_array) else self.boxes_array
            scores = self.scores_array.tolist()
            tracks = self.track_ids_array.tolist() or [-1] * len(scores)
            rows = zip(scores, self.class_names, shapes.tolist(), tracks, strict=True)
            for score, name, shape, track in best_first(list(rows), scores):
                words = f"{score:.2f}  {name}  {[round(one) for one in shape]}"
                yield words if track < 0 else f"{words}  #{track}"

        labels = best_first(self.label_ids_array.tolist(), self.scores_array.tolist())
        return Summary(Counter(names_of(self.names, labels)), lines())

    def plot(self, image: Any = None, *, tags: bool = True) -> np.ndarray:
        """A BGR copy of the image with the result on it, in lines and text that grow with it.

        The image may be left out where the result came from a file. ``tags`` are the captions.
        """
        from deployrt.results.box_drawing import draw_detections
        from deployrt.results.drawing import Pen, canvas_of

        self._checked_length()
        canvas = canvas_of(self._pixels(image))
        pen = Pen.suiting(canvas)
        draw_detections(canvas, self, self.names, pen if tags else pen._replace(font_size=0))
        return canvas

    def crops(self, image: Any = None) -> list[np.ndarray]:
        """A BGR copy of what is in each rounded box, clipped to the image. It may be empty."""
        from deployrt.media.images import to_bgr

        pixels = to_bgr(self._pixels(image))
        windows = rounded_windows(self._bounds()).clip(min=0).tolist()
        return [pixels[top:bottom, left:right].copy() for left, top, right, bottom in windows]

    def compare(
        self,
        reference: DetectionResult,
        tolerance: Tolerance,
        loose: tuple[DetectionResult, DetectionResult],
    ) -> Agreement:
        found, expected, *candidates = (
            np.column_stack([one._bounds(), one.scores_array, one.label_ids_array, range(len(one))])
            for one in (self, reference, *loose)
        )
        alike = shapes_alike(self, reference, tolerance)
        return compare_rows(found, expected, candidates[0], candidates[1], tolerance, alike)

    def _table(self) -> dict[str, Any]:
        return box_table(self)

    @overload
    def __getitem__(self, index: str) -> Any: ...

    @overload
    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray) -> DetectionResult: ...

    def __getitem__(self, index: Any) -> Any:
        """A new result with the chosen rows. An integer gives a result of one row."""
        if isinstance(index, str):
            return super().__getitem__(index)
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
