"""The lines of text in an image."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from deployrt.errors import InputError
from deployrt.results.agreement import Agreement, Tolerance
from deployrt.results.base import Classes, Summary
from deployrt.results.common import ResultBase
from deployrt.results.names import selected
from deployrt.results.ocr_text import edit_distance

LINE = "line"  # The one class.
# FastDeploy's name for each list, and ours for one of its items.
FIELDS = {
    "boxes": "box",
    "text": "text",
    "rec_scores": "score",
    "cls_labels": "cls_label",
    "cls_scores": "cls_score",
}
_DTYPES = {"boxes": np.int32, "text": np.str_, "cls_labels": np.int32}
# Corners are whole cells of a thresholded map, which unclipping spreads. A box that moves gives
# another crop, whose score is no longer comparable.
_LEAST_PIXELS, _CELLS_PER_PIXEL = 2.0, 4.0


@dataclass(repr=False)
class OCRResult(ResultBase):
    """An item a line in each list, in reading order. A stage that did not run leaves its lists
    empty. Like every result, it is true even when it is empty."""

    boxes: list[list[int]] = field(default_factory=list)  # x, y of four corners, from top left.
    text: list[str] = field(default_factory=list)
    rec_scores: list[float] = field(default_factory=list)
    cls_labels: list[int] = field(default_factory=list)  # 1 is upside down.
    cls_scores: list[float] = field(default_factory=list)
    names: Sequence[str] = field(default=(LINE,), compare=False)

    @classmethod
    def joined(cls, results: Iterable[OCRResult]) -> OCRResult:
        """One result with the items of all, in order."""
        whole = cls()
        for result in results:
            for name in FIELDS:
                getattr(whole, name).extend(getattr(result, name))
        return whole

    def filter(self, min_score: Any = None, classes: Classes | None = None) -> OCRResult:
        """The lines that were read with at least ``min_score``. Boxes alone have no score."""
        count = len(self)
        scores = np.array(self.rec_scores or self.cls_scores or [1.0] * count, np.float32)
        keep = selected(scores, np.zeros(count, int), self.names, min_score, classes)
        rows = np.flatnonzero(keep).tolist()
        kept = {name: [items[row] for row in rows] for name, items in self._filled().items()}
        return self._from_same_image(type(self)(**kept, names=self.names))

    def to_dict(self, tidy: bool = False) -> dict[str, Any]:
        """Plain values for JSON. ``tidy`` rounds them and adds counts."""
        lists = self._filled()
        if tidy:
            scores = lists.keys() & {"rec_scores", "cls_scores"}
            lists |= {name: [round(score, 6) for score in lists[name]] for name in scores}
        keys = [FIELDS[name] for name in lists]
        lines = [dict(zip(keys, row, strict=True)) for row in zip(*lists.values(), strict=True)]
        return {**({"counts": self._counts()} if tidy else {}), "lines": lines}

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The five lists. ``boxes`` is [K, 8], and ``text`` holds strings."""
        lists = self._filled()
        arrays: dict[str, np.ndarray] = {
            name: np.array(lists.get(name, []), _DTYPES.get(name, np.float32)) for name in FIELDS
        }
        return arrays | {"boxes": self.corners.reshape(-1, 8)}

    @property
    def corners(self) -> np.ndarray:
        """int32 [K, 4, 2]."""
        try:
            return np.array(self.boxes, np.int32).reshape(len(self.boxes), 4, 2)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"The result's boxes must hold 8 numbers each: {error}") from error

    def summary(self) -> Summary:
        return Summary(self._counts(), map(_in_words, self.to_dict()["lines"]))

    def plot(self, image: Any = None, *, tags: bool = True) -> np.ndarray:
        """A BGR copy of the image with each line outlined and, with ``tags``, replaced by what
        was read."""
        from deployrt.results.drawing import canvas_of
        from deployrt.results.ocr_drawing import draw_lines

        canvas = canvas_of(self._pixels(image))
        draw_lines(canvas, self.corners, self._filled().get("text", []) if tags else [])
        return canvas

    def compare(
        self, reference: OCRResult, tolerance: Tolerance, loose: tuple[OCRResult, OCRResult]
    ) -> Agreement:
        """Lines are paired by their boxes. Other text, or another direction, is a close call."""
        reach = max(_LEAST_PIXELS, _CELLS_PER_PIXEL * tolerance.pixels)
        tally, ours, paired = Agreement(len(reference)), self.to_dict()["lines"], set()
        for line in reference.to_dict()["lines"]:
            row, distance = self._nearest(line)
            if distance > reach:
                is_close = bool(line.get("box")) and loose[0]._nearest(line)[1] <= reach
                tally.close_calls += is_close
                tally.missing += not is_close
                continue
            paired.add(row)
            tally.box_difference = max(tally.box_difference, distance)
            _compare_line(ours[row], line, distance, tolerance, tally)
        for row, line in enumerate(ours):
            if row not in paired:
                is_close = loose[1]._nearest(line)[1] <= reach
                tally.close_calls += is_close
                tally.extra += not is_close
        return tally

    def _nearest(self, line: dict[str, Any]) -> tuple[int, float]:
        if "box" not in line or not self.boxes:  # A lone line has no box.
            return 0, 0.0 if len(self) and "box" not in line else np.inf
        distances = np.abs(self.corners.reshape(-1, 8) - line["box"]).max(axis=1)
        return int(distances.argmin()), float(distances.min())

    def _filled(self) -> dict[str, list[Any]]:
        lists = {name: list(items) for name in FIELDS if len(items := getattr(self, name))}
        if len({*map(len, lists.values())}) > 1:
            counts = ", ".join(f"{len(items)} {name}" for name, items in lists.items())
            raise InputError(f"The result's lists differ in length: {counts}")
        return lists

    def _counts(self) -> Counter[str]:
        return Counter({(*self.names, LINE)[0]: len(self)} if len(self) else {})

    def __len__(self) -> int:
        return max(len(getattr(self, name)) for name in FIELDS)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return "".join(map(_as_fastdeploy, self.to_dict()["lines"])) or "No Results!"


def _compare_line(
    ours: dict[str, Any],
    theirs: dict[str, Any],
    moved: float,
    tolerance: Tolerance,
    tally: Agreement,
) -> None:
    edits = edit_distance(ours.get("text", ""), theirs.get("text", ""))
    if edits or ours.get("cls_label") != theirs.get("cls_label"):
        is_close = edits <= 1 + len(theirs.get("text", "")) // 10
        tally.close_calls += is_close
        tally.beyond_tolerance += not is_close
    elif not moved:
        key = "score" if "score" in theirs else "cls_score"
        difference = abs(ours.get(key, 0.0) - theirs.get(key, 0.0))
        tally.score_difference = max(tally.score_difference, difference)
        tally.beyond_tolerance += difference > tolerance.score


def _in_words(line: dict[str, Any]) -> str:
    if "text" in line:
        return f"{line['score']:.2f}  {line['text']}"
    if "cls_label" in line:
        return f"{line['cls_score']:.2f}  {'upside down' if line['cls_label'] else 'upright'}"
    return str(line["box"])


def _as_fastdeploy(line: dict[str, Any]) -> str:
    said = ""
    if box := line.get("box"):
        said += f"det boxes: [{','.join(f'[{box[at]},{box[at + 1]}]' for at in (0, 2, 4, 6))}]"
    if "score" in line:
        said += f"rec text: {line.get('text', '')} rec score:{line['score']:.6f} "
    if "cls_score" in line:
        said += f"cls label: {line.get('cls_label', 0)} cls score: {line['cls_score']:.6f}"
    return said + "\n"
