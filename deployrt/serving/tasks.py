"""What each task answers with: the schema of its JSON, and the types and shapes of its arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from deployrt.vision.detection import instances, paddledet_decoders
from deployrt.vision.model import Model

Corners = tuple[float, float, float, float, float, float, float, float]


class Detection(BaseModel):
    class_name: str = Field(alias="class")
    label_id: int
    score: float
    box: tuple[float, float, float, float] = Field(description="x1, y1, x2, y2 in pixels")


class RunLengths(BaseModel):
    """A mask of the whole image in COCO's compressed form, which pycocotools decodes."""

    size: tuple[int, int] = Field(description="Height and width")
    counts: str


class Instance(Detection):
    mask: RunLengths


class Pose(Detection):
    keypoints: list[tuple[float, float, float]] = Field(description="x, y and score of each joint")


class RotatedDetection(Detection):
    rotated_box: Corners = Field(description="x and y of the four corners in turn")


class Class(BaseModel):
    class_name: str = Field(alias="class")
    label_id: int
    score: float


class Segment(BaseModel):
    class_name: str = Field(alias="class")
    label_id: int
    pixels: int
    share: float = Field(description="Of the image, from 0 to 1")


class Line(BaseModel):
    """A line has the keys of the stages that ran: detection, recognition and direction."""

    box: Corners | None = Field(None, description="x and y of four corners, from the top left")
    text: str | None = None
    score: float | None = None
    cls_label: int | None = Field(None, description="1 is upside down")
    cls_score: float | None = None


class AnyPrediction(BaseModel):
    model: str
    width: int
    height: int
    annotated: str | None = Field(None, description="With annotated=json, a JPEG as a data: URL")


class Prediction(AnyPrediction):
    detections: list[Detection]


class MaskPrediction(AnyPrediction):
    detections: list[Instance]


class PosePrediction(AnyPrediction):
    detections: list[Pose]


class RotatedPrediction(AnyPrediction):
    detections: list[RotatedDetection]


class ClassPrediction(AnyPrediction):
    classes: list[Class] = Field(description="The best first")


class LabelMapPrediction(AnyPrediction):
    segments: list[Segment] = Field(description="The largest first")
    label_map_png: str = Field(description="In base64, a grey PNG of each pixel's label_id")


class TextPrediction(AnyPrediction):
    lines: list[Line] = Field(description="In reading order")


class TaskPrediction(AnyPrediction):
    """The other keys are those of the task's result."""

    model_config = ConfigDict(extra="allow")


Tensor = tuple[str, tuple[int, ...]]  # KServe's name for its type, and its shape. -1 varies.


class Task(NamedTuple):
    schema: type[BaseModel]
    arrays: Mapping[str, Tensor]  # Those of ``to_arrays``.
    is_bulky: bool = False  # Writing an answer takes too long for the event loop.


_SCORES: Tensor = ("FP32", (-1,))
_IDS: Tensor = ("INT32", (-1,))
_TEXTS: Tensor = ("BYTES", (-1,))
_BOXES = {"boxes": ("FP32", (-1, 4)), "scores": _SCORES, "label_ids": _IDS}
_LINES = {"boxes": ("INT32", (-1, 8)), "text": _TEXTS, "rec_scores": _SCORES}

_MASKS = Task(MaskPrediction, {**_BOXES, "masks_rle": _TEXTS, "mask_size": ("INT32", (2,))}, True)
_POSES = Task(PosePrediction, {**_BOXES, "keypoints": ("FP32", (-1, -1, 3))})
_ROTATED = Task(RotatedPrediction, {**_BOXES, "rotated_boxes": ("FP32", (-1, 8))})
_BY_DECODER = {
    instances.MaskDecoder: _MASKS,
    instances.PoseDecoder: _POSES,
    instances.AngleDecoder: _ROTATED,
    instances.PolygonDecoder: _ROTATED,
    paddledet_decoders.MaskRowsDecoder: _MASKS,
    paddledet_decoders.SoloDecoder: _MASKS,
}
_BY_NAME = {
    "detect": Task(Prediction, _BOXES),
    "keypoints": _POSES,
    "classify": Task(ClassPrediction, {"label_ids": _IDS, "scores": _SCORES}),
    "ocr": Task(TextPrediction, {**_LINES, "cls_labels": _IDS, "cls_scores": _SCORES}),
}
_UNKNOWN = Task(TaskPrediction, {}, True)  # A program's own task is served all the same.
_BYTE_CLASSES = 256


def task_of(model: Model[Any], defaults: Mapping[str, Any]) -> Task:
    """``defaults`` are the server's, for the model's keywords."""
    if model.task == "semantic":
        maps = {"label_map": ("UINT16" if len(model.labels) > _BYTE_CLASSES else "UINT8", (-1, -1))}
        if {**model.keywords, **defaults}.get("store_score_map"):
            maps["score_map"] = ("FP32", (-1, -1))
        return Task(LabelMapPrediction, maps, True)
    if model.task == "detect":
        for kind, task in _BY_DECODER.items():
            if isinstance(model.spec.parts[0].decoder, kind):
                return task
    return _BY_NAME.get(model.task, _UNKNOWN)
