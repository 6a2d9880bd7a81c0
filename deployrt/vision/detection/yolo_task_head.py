"""Whether a YOLO's boxes carry masks, keypoints or angles, and how its output holds them."""

from __future__ import annotations

from deployrt.errors import ModelError
from deployrt.formats.rewired import Rewiring
from deployrt.formats.tail import Tail
from deployrt.tensors import TensorSpec
from deployrt.vision.clues import Clues, Evidence, Rank, listed
from deployrt.vision.detection.yolo_metadata import read_metadata
from deployrt.vision.detection.yolo_table import MOST_FINAL_ROWS, YoloHead, cell_counts
from deployrt.vision.refusals import BARE_NETWORK

TASKS = {
    "segment": "a segmentation model",
    "pose": "a pose model",
    "obb": "an oriented-box (OBB) model",
}
_ROW = 6  # Of a final row's values, before its extra ones.


def find_task(clues: Clues) -> tuple[str, Evidence] | None:
    """One of ``TASKS``, and why."""
    if [len(one.shape) for one in clues.inputs] != [4]:
        return None
    if task := clues.ask(read_metadata).task:
        reason = f"its metadata gives the task {task}"
        return (task, Evidence(Rank.METADATA, reason)) if task in TASKS else None
    table, planes = tensors(clues)
    if table is None:
        return None
    tail = clues.tails.of(table.name)
    if tail.steps and not any("Conv" in step for step in tail.steps):
        return None
    if planes is not None:
        is_coarse = not 0 < clues.inputs[0].shape[2] <= planes.shape[2]
        if is_coarse and tail.parts[1:] != ("Sigmoid",):
            return "segment", Evidence(Rank.SHAPE, "it returns a table of boxes, and prototypes")
        return None
    picks_rows = _picks_rows(tail) and (len(tail.parts) == 4 or tail.has("ScatterND"))
    has_third_part = len(tail.parts) == 3 and tail.parts[1] == "Sigmoid"
    if tail.has("Sin") and tail.has("Cos") and (has_third_part or table.shape[2] == _ROW + 1):
        return "obb", Evidence(Rank.GRAPH, "its graph turns boxes by an angle")
    joins_points = has_third_part and _joins_fields(tail) and _values_of_a_point(tail)
    if joins_points or (picks_rows and table.shape[2] > _ROW + 1):
        return "pose", Evidence(Rank.GRAPH, "its graph ends by joining points to boxes and scores")
    return None


def tensors(clues: Clues) -> tuple[TensorSpec | None, TensorSpec | None]:
    """The table of boxes, and any prototypes. Older YOLOv5 exports also return each level."""
    outputs = [one for one in clues.outputs if len(one.shape) != 5]
    outputs.sort(key=lambda one: len(one.shape))
    ranks = [len(one.shape) for one in outputs if one.dtype.startswith("float")]
    if len(ranks) < len(outputs) or ranks not in ([3], [3, 4]):
        return None, None
    return outputs[0], outputs[1] if len(outputs) > 1 else None


class TaskTable:
    """The output in which each anchor or final row has extra values after the usual ones."""

    def __init__(self, clues: Clues, task: str, classes: int | None) -> None:
        table, self._planes = tensors(clues)
        self._clues, self._task = clues, task
        if table is None or (self._planes is None) == (task == "segment"):
            raise self._unreadable("its outputs are not those of one")
        self._table, self._tail = table, clues.tails.of(table.name)
        self.prototypes = self._planes.shape[1] if self._planes else 0
        self._metadata = clues.ask(read_metadata)
        self._classes = self._tail.scores or classes
        _, self._first, self._last = table.shape
        self._cells = cell_counts(*clues.inputs[0].shape[2:])
        says_rows = self._metadata.has_final_rows or _picks_rows(self._tail)
        self._anchors_last = not says_rows and self._has_anchors_last()
        is_silent = not (self._metadata.task or self._tail.steps or self._anchors_last)
        is_few = 0 < self._first <= MOST_FINAL_ROWS and self._first not in self._cells
        is_few &= self._first not in {3 * count for count in self._cells}
        self._is_final = says_rows or (is_silent and is_few)
        self._width = self._first if self._anchors_last else self._last

    def _has_anchors_last(self) -> bool:
        if _joins_fields(self._tail) and self._tail.parts[1:2] == ("Sigmoid",):
            return not self._tail.swapped
        return self._last < 0 or self._last in self._cells or 0 < self._first < self._last // 4

    def point_shape(self) -> tuple[int, int]:
        """For a pose model that does not record it."""
        usual = _ROW if self._is_final else 4 + (self._classes or self._width)
        extras = self._width - usual
        sizes = [size for size in (2, 3) if extras > 0 and extras % size == 0]
        if len(sizes) > 1 and not self._is_final:
            sizes = [size for size in sizes if size == _values_of_a_point(self._tail)]
        if len(sizes) != 1:
            raise ModelError(
                f"{self._clues.name} is a pose model that does not record its keypoints. Pass "
                "kpt_shape=(points, values of each), which is (17, 3) for COCO's."
            )
        return extras // sizes[0], sizes[0]

    def head(self, extras: int, evidence: Evidence) -> YoloHead:
        names = tuple(one.name for one in (self._table, self._planes) if one)
        if extras <= 0:
            raise self._unreadable("the number of its prototypes is not fixed")
        if self._tail.parts[1:] == ("Sigmoid",) and _joins_fields(self._tail):
            raise self._unreadable("its graph gives only boxes and scores")
        has_corners = self._is_final and self._task != "obb"
        if self._tail.boxes not in ("", "corners" if has_corners else "centres"):
            raise self._unreadable(f"its graph does not compute such boxes ({self._tail.boxes})")
        if self._is_final:
            if self._width not in (_ROW + extras, -1):
                raise self._unreadable(f"its rows do not have {_ROW} + {extras} values")
            return YoloHead("padded_rows", names, evidence, None, self._tail.choices)
        has_objectness = not self._anchors_last and self._has_objectness(extras)
        classes = self._width - 4 - has_objectness - extras if self._width > 0 else 0
        if self._width > 0 and (classes < 1 or self._tail.scores not in (0, classes)):
            raise self._unreadable(f"its output does not hold boxes, scores and {extras} more")
        if has_objectness:
            return YoloHead("yolov5", names, evidence, "YOLOv5", classes)
        rewiring = Rewiring(transpose="" if self._anchors_last else self._table.name)
        return YoloHead("yolov8", names, evidence, "YOLOv8", classes, rewiring)

    def _has_objectness(self, extras: int) -> bool:
        """Of an output that has a row for each anchor."""
        if self._metadata.task or self._tail.swapped:
            return False
        if self._task == "segment":
            if self._first < 0 or self._first in {3 * count for count in self._cells}:
                return True
            if self._classes == self._width - 5 - extras:
                return True
        if self._classes != self._width - 4 - extras:
            raise self._unreadable("it does not show whether one of its scores is objectness")
        return False

    def _unreadable(self, why: str) -> ModelError:
        return ModelError(
            f"Cannot read {self._clues.name} as {TASKS[self._task]}: {why}. It returns "
            f"{listed(self._clues.outputs)}. {BARE_NETWORK}"
        )


def _picks_rows(tail: Tail) -> bool:
    return tail.has("TopK", "NonMaxSuppression")


def _joins_fields(tail: Tail) -> bool:
    return tail.axis == (2 if tail.swapped else 1)


def _values_of_a_point(tail: Tail) -> int:
    """Places are scaled by the strides, and then joined to their scores if they have any."""
    return {"Concat": 3, "Mul": 2}.get(tail.parts[2], 0) if len(tail.parts) == 3 else 0
