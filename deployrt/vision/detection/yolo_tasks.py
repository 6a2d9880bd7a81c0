"""The YOLOs whose boxes carry masks, keypoints or angles."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from deployrt.compat.inner.attributes import option_among
from deployrt.configs.labels import Labels
from deployrt.errors import ModelError, OptionError
from deployrt.formats.open import File
from deployrt.formats.wts.source import as_class_count, as_size
from deployrt.option import ModelFormat, RuntimeOption
from deployrt.vision.clues import Clues, Evidence, Rank
from deployrt.vision.detection import yolo
from deployrt.vision.detection.instances import AngleDecoder, MaskDecoder, PoseDecoder
from deployrt.vision.detection.yolo_head import check_image, class_count
from deployrt.vision.detection.yolo_metadata import as_point_shape, read_metadata
from deployrt.vision.detection.yolo_own_nms import without_own_nms
from deployrt.vision.detection.yolo_processors import YOLOv5SegPostprocessor, YOLOv5SegPreprocessor
from deployrt.vision.detection.yolo_task_head import TASKS, TaskTable, find_task
from deployrt.vision.detection.yolo_veto import CheckedYolo
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.refusals import refuse_known

_TASK_OF = {
    "YOLOv5Seg": "segment",
    "YOLOv8Seg": "segment",
    "YOLOv8Pose": "pose",
    "YOLOv8OBB": "obb",
}


def recognise(family: str, clues: Clues) -> Evidence | None:
    task, evidence = clues.ask(find_task) or (None, None)
    if task != _TASK_OF[family]:
        return None
    if task == "segment" and clues.ask(_has_objectness) != (family == "YOLOv5Seg"):
        return None
    return evidence


def _has_objectness(clues: Clues) -> bool:
    try:
        table = TaskTable(clues, "segment", class_count(clues))
        return table.head(table.prototypes, Evidence(Rank.SHAPE, "")).layout == "yolov5"
    except ModelError:
        return False  # ``describe`` will say what is wrong.


def describe(
    family: str,
    clues: Clues,
    option: RuntimeOption | None,
    *,
    size: int | Sequence[int] | None = None,
    labels: Labels | None = None,
    num_classes: int | None = None,
    kpt_shape: Sequence[int] | None = None,
) -> ModelSpec:
    task, metadata = _TASK_OF[family], clues.ask(read_metadata)
    refuse_known(clues)
    check_image(clues)
    found, evidence = clues.ask(find_task) or (metadata.task, Evidence(Rank.KEYWORD, family))
    if found not in (task, ""):
        raise ModelError(
            f"{clues.name} is {TASKS.get(found, f'a model for the task {found}')}, which {family} "
            "does not run. Let deployrt.load() choose the class."
        )
    if kpt_shape is not None and task != "pose":
        raise OptionError(f"kpt_shape= is for pose models, and {clues.name} is {TASKS[task]}")
    table = TaskTable(clues, task, class_count(clues))
    decoder: Any
    if task == "segment":
        inside = 255 if family == "YOLOv5Seg" else 1
        extras = table.prototypes
        decoder = partial(MaskDecoder, prototypes=extras, inside=inside)
    elif task == "pose":
        shape = as_point_shape(kpt_shape) or metadata.point_shape or table.point_shape()
        extras, decoder = shape[0] * shape[1], partial(PoseDecoder, shape=shape)
    else:
        extras, decoder = 1, AngleDecoder
    head = table.head(extras, evidence)
    head = head if task == "obb" else without_own_nms(clues, head, extras)
    names = yolo.class_names(head, metadata, labels, as_class_count(num_classes), clues.name)
    decoder = decoder(head.layout, head.outputs, space="network", clip=True)
    store = yolo.rewired(clues, head, option)
    spec = yolo.letterboxed_spec(family, store, decoder, metadata, as_size(size), names)
    # FastDeploy's YOLOv5Seg gives an anchor several classes. Ultralytics takes its best.
    return replace(spec, settings=replace(spec.settings, multi_label=head.layout == "yolov5"))


class _YoloTask(CheckedYolo):
    def __init__(
        self,
        model_file: File,
        params_file: File | RuntimeOption | None = "",
        runtime_option: RuntimeOption | None = None,
        model_format: ModelFormat = ModelFormat.ONNX,
        *,
        size: int | Sequence[int] | None = None,
        labels: Labels | None = None,
        num_classes: int | None = None,
        kpt_shape: Sequence[int] | None = None,
    ) -> None:
        """Takes the arguments of ``YOLOv8``. ``kpt_shape`` is the number of keypoints and of each
        one's values, for a pose model that does not record them."""
        option, params_file = option_among(params_file, runtime_option)
        keywords = {"size": size, "labels": labels, "num_classes": num_classes}
        keywords["kpt_shape"] = kpt_shape
        kind = model_format if model_format == ModelFormat.PADDLE else ModelFormat.AUTOREC
        clues = Clues(model_file, option, keywords, params_file, kind)
        super().__init__(describe(self._family, clues, option, **clues.keywords), option)

    @property
    def preprocessor(self) -> Any:
        return YOLOv5SegPreprocessor.of(self)

    @property
    def postprocessor(self) -> Any:
        return YOLOv5SegPostprocessor.of(self)


class YOLOv5Seg(_YoloTask):
    """YOLOv5's instance segmentation. As in FastDeploy, ``Mask.data`` is 0 or 255."""

    _family = "YOLOv5Seg"


class YOLOv8Seg(_YoloTask):
    """Instance segmentation by YOLOv8, YOLO11 and YOLO26: results have masks."""

    _family = "YOLOv8Seg"


class YOLOv8Pose(_YoloTask):
    """Pose by YOLOv8, YOLO11 and YOLO26: results have ``keypoints_array``."""

    _family = "YOLOv8Pose"


class YOLOv8OBB(_YoloTask):
    """Oriented boxes by YOLOv8, YOLO11 and YOLO26: results have ``rotated_boxes``."""

    _family = "YOLOv8OBB"
