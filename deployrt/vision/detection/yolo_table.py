"""Reading a YOLO's one output of three axes. Several layouts share each shape."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from deployrt.errors import ModelError, OptionError
from deployrt.formats.rewired import Rewiring
from deployrt.ops.nms.candidates import CandidateLayout
from deployrt.tensors import TensorSpec
from deployrt.vision.clues import Clues, Evidence, Rank, listed
from deployrt.vision.detection.layouts import HostLayout
from deployrt.vision.detection.yolo_metadata import read_metadata
from deployrt.vision.refusals import BARE_NETWORK

# The values of ``layout=``, and what each says of the output.
LAYOUTS = {
    "yolov5": "[N, anchors, 5 + classes]",
    "yolov8": "[N, 4 + classes, anchors]",
    "yolov8_transposed": "[N, anchors, 4 + classes]",
    "final_rows": "[N, rows, 6] of corners, score and class, which need no NMS",
    "scored_rows": "[N, anchors, 6] of corners, score and class, before NMS",
}

_STRIDE_SETS = [
    [2**power for power in range(finest, coarsest + 1)]
    for finest in (2, 3, 4)
    for coarsest in range(max(finest + 1, 4), 8)
]
MOST_FINAL_ROWS = 1000

Choice = tuple[str, Evidence]  # One of LAYOUTS, and why.


@dataclass(frozen=True)
class YoloHead:
    layout: CandidateLayout | HostLayout
    outputs: tuple[str, ...]  # Empty where they are those of a network that is still to be made.
    evidence: Evidence
    family: str | None = None  # None if either class can read it.
    classes: int = 0  # If the output shows it.
    rewiring: Rewiring = field(default_factory=Rewiring)


def cell_counts(height: int, width: int) -> set[int]:
    """The numbers of cells that the usual sets of strides give, if the size is fixed."""
    return {
        sum(-(-height // stride) * -(-width // stride) for stride in strides)
        for strides in _STRIDE_SETS
        if min(height, width) >= 0
    }


def not_a_detector(clues: Clues, what: str) -> ModelError:
    return ModelError(
        f"{clues.name} is {what}: it returns {listed(clues.outputs)}. "
        "YOLOv5 and YOLOv8 run detectors of plain boxes only. deployrt.load() chooses the class "
        f"for any other model that it knows. Failing that, {BARE_NETWORK}"
    )


class Table:
    def __init__(
        self, clues: Clues, output: TensorSpec, classes: int | None, family: str | None
    ) -> None:
        self._clues, self._output, self._classes, self._family = clues, output, classes, family
        self._metadata, self._tail = clues.ask(read_metadata), clues.tails.of(output.name)
        _, self._first, self._last = output.shape
        height, width = clues.inputs[0].shape[2:]
        self._is_static = min(height, width, self._first, self._last) >= 0
        self._cells = cell_counts(height, width) if self._is_static else set()

    def read(self, layout: str | None) -> YoloHead:
        self._refuse_other_heads()
        if layout:
            return self._head(layout, Evidence(Rank.KEYWORD, f"layout= is {layout}"))
        self._refuse_unsure_heads()
        choice = self._by_metadata() or self._by_graph() or self._by_shape() or self._by_count()
        if choice is None:
            raise self._unsettled()
        return self._head(*choice)

    def _refuse_other_heads(self) -> None:
        tail = self._tail
        picks_classes = self._metadata.has_final_rows or tail.has("TopK", "ArgMax")
        joins_more = tail.axis == 2 and len(tail.parts) > 3 and self._last != 6
        follows_scores = "Sigmoid" in tail.parts[1:-1] and tail.parts[-1] != "Sigmoid"
        if tail.has("Sin") and tail.has("Cos"):
            raise not_a_detector(self._clues, "an oriented-box (OBB) model")
        if (picks_classes and joins_more) or (follows_scores and self._joins_channels()):
            raise not_a_detector(self._clues, "a pose model, or another with more than boxes")
        if tail.boxes == "raw" and tail.has("Sigmoid") and self._may_be_yolox():
            raise self._yolox("undecoded")

    def _refuse_unsure_heads(self) -> None:
        tail = self._tail
        if tail.has("Exp") and self._first in self._cells and self._may_be_yolox():
            raise self._yolox("decoded with exp")
        is_confirmed = self._metadata.task or self._classes
        has_extras = len(tail.parts) > 2 and tail.parts[-1] != "Sigmoid"
        if has_extras and not is_confirmed and self._joins_channels():
            raise ModelError(
                f"{self._clues.name} seems to be a pose or oriented-box (OBB) model: "
                f"{self._output.name} joins more than boxes and scores. "
                "If it is a detector, pass num_classes=."
            )

    def _joins_channels(self) -> bool:
        """Whether the last Concat joins unlike fields as YOLOv8's does, and not levels."""
        if self._tail.swapped:
            return self._tail.axis == 2
        has_anchors_last = self._last in self._cells if self._is_static else self._last < 0
        return self._tail.axis == 1 and has_anchors_last and self._first > 0

    def _has_yolov8_head(self) -> bool:
        return self._tail.parts[1:] == ("Sigmoid",) and self._joins_channels()

    def _may_be_yolox(self) -> bool:
        one_row_a_cell = self._first in self._cells if self._is_static else self._tail.swapped
        return one_row_a_cell and not self._has_yolov8_head()

    def _yolox(self, how: str) -> ModelError:
        return ModelError(
            f"{self._clues.name} has the head of YOLOX: one row for each cell, {how}. Load it "
            "with YOLOX, or let deployrt.load() choose."
        )

    def _by_metadata(self) -> Choice | None:
        if self._metadata.has_final_rows and self._last in (6, -1):
            return "final_rows", Evidence(Rank.METADATA, "it was exported with NMS, or end to end")
        return None

    def _by_graph(self) -> Choice | None:
        tail = self._tail
        if self._last in (6, -1) and tail.has("TopK") and not self._joins_channels():
            return "final_rows", Evidence(Rank.GRAPH, "its graph picks the best rows with TopK")
        if self._last in (6, -1) and tail.has("ArgMax"):
            return "scored_rows", Evidence(Rank.GRAPH, "its graph gives each box its best class")
        if self._has_yolov8_head():
            reason = "its graph ends by joining boxes and class scores"
            if tail.swapped:
                return "yolov8_transposed", Evidence(Rank.GRAPH, f"{reason}, and transposing them")
            return "yolov8", Evidence(Rank.GRAPH, reason)
        return None

    def _by_shape(self) -> Choice | None:
        layout = self._by_cells() if self._is_static else self._by_free_axis()
        reason = f"its output has the shape {list(self._output.shape)}"
        return (layout, Evidence(Rank.SHAPE, reason)) if layout else None

    def _by_free_axis(self) -> str | None:
        """Whatever stays fixed while the image's size changes is not a count of anchors."""
        first, last, is_ultralytics = self._first, self._last, self._metadata.task == "detect"
        if first > 0 and last == 6:
            return "final_rows"
        if first > 4 and last < 0:
            return "yolov8"
        if first < 0 and last > 4:
            is_turned = self._classes == last - 4 if self._classes else is_ultralytics or last == 5
            return "yolov8_transposed" if is_turned else "yolov5"
        if max(first, last) < 0:
            return "yolov8" if is_ultralytics else self._family and self._family.lower()
        return None

    def _by_cells(self) -> str | None:
        first, last, cells = self._first, self._last, self._cells
        fits_v8 = last in cells and first > 4
        may_be_final = last == 6 and first <= MOST_FINAL_ROWS
        if may_be_final and not fits_v8 and self._metadata.task == "detect" and self._classes != 2:
            return "final_rows"  # Ultralytics' later exporters never give YOLOv5's layout.
        # Other than three anchors to a cell is rare, so any other reading comes first.
        per_cell = [3] if fits_v8 or may_be_final else range(2, 7)
        fits_v5 = last > 5 and first in {k * count for count in cells for k in per_cell} - cells
        if fits_v5 and fits_v8:  # Only for tiny images.
            is_v8 = self._classes == first - 4 if self._classes else self._family == "YOLOv8"
            return "yolov8" if is_v8 else "yolov5"
        if fits_v5 and may_be_final and first % 100 == 0 and not self._tail.boxes:
            return None
        if fits_v5 or fits_v8:
            return "yolov5" if fits_v5 else "yolov8"
        if last == 6 and first not in cells and self._tail.boxes != "centres":
            return "final_rows"
        return None

    def _by_count(self) -> Choice | None:
        if not self._classes or (self._may_be_rows() and self._first <= MOST_FINAL_ROWS):
            return None
        layout = {
            self._last - 4: "yolov8_transposed",
            self._last - 5: "yolov5",
            self._first - 4: "yolov8",
        }.get(self._classes)
        reason = f"its output {list(self._output.shape)} fits {self._classes} classes"
        return (layout, Evidence(Rank.SHAPE, reason)) if layout else None

    def _may_be_rows(self) -> bool:
        return self._last == 6 and self._tail.boxes != "centres"

    def _unsettled(self) -> ModelError:
        start = f"{self._clues.name} returns {listed(self._clues.outputs)}"
        if self._may_be_rows():
            return ModelError(
                f'{start}, which fits several layouts. Pass layout="final_rows" for YOLOv10 and '
                'others that need no NMS, layout="scored_rows" for an export for DeepStream, '
                'layout="yolov5" for one class with objectness, or layout="yolov8_transposed" for '
                "two classes without."
            )
        if self._first in self._cells and self._last > 4 and not self._classes:
            with_objectness = f"num_classes={self._last - 5} if one of them is objectness, or "
            return ModelError(
                f"{start}: a box and {self._last - 4} scores for each cell. Pass "
                f"{with_objectness * (self._last > 5)}num_classes={self._last - 4} if all are "
                "classes."
            )
        count = f" with {self._classes} classes" if self._classes else ""
        return ModelError(
            f"{start}, which is neither YOLOv5's {LAYOUTS['yolov5']}, YOLOv8's {LAYOUTS['yolov8']}"
            f"{count}, nor the result of NMS. If it is one of these with unusual or unknown sizes, "
            "load it with YOLOv5 or YOLOv8 and pass num_classes=."
        )

    def _head(self, layout: str, evidence: Evidence) -> YoloHead:
        name, boxes = self._output.name, self._tail.boxes
        width = self._first if layout == "yolov8" else self._last
        least = 5 if layout.startswith("yolov8") else 6
        if 0 <= width < least or (layout.endswith("rows") and width > 6):
            raise OptionError(
                f"The layout {layout} is {LAYOUTS[layout]}, but {self._clues.name} returns "
                f"{listed(self._clues.outputs)}"
            )
        has_corners = layout.endswith("rows")
        is_contradicted = boxes == ("centres" if has_corners else "corners")
        if layout == "scored_rows":
            return self._scored_rows(evidence)
        if layout.startswith("yolov8"):
            head = YoloHead("yolov8", (name,), evidence, "YOLOv8", max(width - 4, 0))
            if is_contradicted:
                head = replace(head, layout="boxes_then_scores")
            must_turn = is_contradicted == (layout == "yolov8")
            return replace(head, rewiring=Rewiring(transpose=name if must_turn else ""))
        if is_contradicted and evidence.rank < Rank.METADATA:
            raise ModelError(
                f"{self._clues.name} seems to return {LAYOUTS[layout]}, but its graph computes the "
                f'boxes\' {boxes}. {BARE_NETWORK} To overrule this, pass layout="{layout}".'
            )
        if has_corners:
            return YoloHead("padded_rows", (name,), evidence)
        return YoloHead("yolov5", (name,), evidence, "YOLOv5", max(width - 5, 0))

    def _scored_rows(self, evidence: Evidence) -> YoloHead:
        start = f"{self._clues.name} gives each anchor a box, a score and a class"
        if self._tail.boxes not in ("corners", "centres") and evidence.rank < Rank.KEYWORD:
            raise ModelError(f'{start}. If the boxes are corners, pass layout="scored_rows".')
        classes = self._tail.choices or self._classes
        if not classes:
            raise ModelError(f"{start}, but not the number of classes. Pass num_classes=.")
        centred = self._tail.boxes == "centres"
        rewiring = Rewiring(rows=self._output.name, classes=classes, centred=centred)
        return YoloHead("boxes_scores", (), evidence, None, classes, rewiring)
