"""YOLOv5 and YOLOv8, from ONNX files, TensorRT engines or .wts weights."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, ClassVar

from deployrt.configs.labels import COCO_LABELS, read_labels
from deployrt.errors import ModelError, OptionError
from deployrt.formats.detr import DetrSource
from deployrt.formats.onnx import OnnxSource
from deployrt.formats.open import File, open_source
from deployrt.formats.paddle import PaddleSource
from deployrt.formats.source import ModelSource
from deployrt.formats.store import ModelStore
from deployrt.formats.wts.source import WtsSource, as_class_count, as_size
from deployrt.log import warn_once
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import Letterbox, NormalizeImage, Permute
from deployrt.ops.nms.settings import NmsSettings
from deployrt.option import ModelFormat, RuntimeOption
from deployrt.results.detection import DetectionResult
from deployrt.tensors import TensorSpec
from deployrt.vision.detection.model import Detector
from deployrt.vision.detection.yolo_head import (
    PADDLE_ADVICE,
    find_head,
    image_input,
    refuse_extra_fields,
)
from deployrt.vision.detection.yolo_metadata import YoloMetadata, read_metadata
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.sidecar import has_sidecar, sidecar_path, sidecar_spec

Labels = Sequence[str] | str | os.PathLike[str]

_DEFAULT_SIZE = (640, 640)
_DEFAULT_STRIDE = 32


def yolo_spec(
    model_file: File,
    option: RuntimeOption | None = None,
    family: str | None = None,
    *,
    size: int | Sequence[int] | None = None,
    labels: Labels | None = None,
    num_classes: int | None = None,
    activation: str | None = None,
    anchors: Any = None,
) -> ModelSpec:
    """Describe a YOLO model. With a ``family``, a model of the other one is refused."""
    size, num_classes = as_size(size), as_class_count(num_classes)
    source = _open(model_file, size, num_classes, activation, anchors)
    if isinstance(source, OnnxSource) and has_sidecar(source.name):
        if any(each is not None for each in (size, labels, num_classes)):
            raise OptionError(
                f"{source.name} takes its size and labels from {sidecar_path(source.name)}"
            )
        exported = sidecar_spec(source.name, option)
        _check_family(exported.family, family, source.name)
        return exported
    store = ModelStore(source, option)
    info, name = store.info, source.name
    metadata = read_metadata(info.metadata, name)
    image = image_input(info, metadata, name)
    names = metadata.names if labels is None else _as_labels(labels)

    found = find_head(info, metadata, num_classes or len(names) or None, family, name)
    _check_family(found.family, family, name)
    is_unconfirmed = not (metadata.task or names or num_classes)
    if found.family == "YOLOv8" and is_unconfirmed and isinstance(source, OnnxSource):
        refuse_extra_fields(store, found.head.outputs[0])
    classes = found.classes or num_classes or len(metadata.names)
    names_origin = "its metadata" if labels is None else "labels="
    for claimed, origin in ((num_classes, "num_classes="), (len(names), names_origin)):
        if classes and claimed and claimed != classes:
            raise ModelError(
                f"{name}: the output {found.head.outputs[-1]} has a class count of {classes}, but "
                f"{origin} gives {claimed}. Keypoints, masks and angles are not supported."
            )
    if not names and classes == len(COCO_LABELS):
        warn_once(f"{name} has 80 unnamed classes: assuming COCO's. Pass labels= to name them.")
        names = COCO_LABELS

    stride = metadata.stride or _DEFAULT_STRIDE
    letterbox = Letterbox(_input_size(image, metadata, size, name), stride=stride)
    if info.nms:
        nms = info.nms.settings
    else:
        needs_nms = found.head.layout in ("yolov5", "yolov8")
        nms = NmsSettings() if needs_nms else NmsSettings("none", keep_top_k=-1)
    return ModelSpec(
        family or found.family or ("YOLOv8" if metadata.task else "YOLOv5"),
        store,
        Preprocessing((letterbox, NormalizeImage(), Permute())),
        found.head,
        nms,
        names,
    )


def _open(
    file: File, size: Any, num_classes: int | None, activation: str | None, anchors: Any
) -> ModelSource:
    source = open_source(file)
    if isinstance(source, PaddleSource):
        raise ModelError(f"{source.name} is a Paddle model. {PADDLE_ADVICE}")
    if isinstance(source, DetrSource):
        raise ModelError(f"{source.name} is a DETR model. Load it with DETR.")
    if isinstance(source, WtsSource):
        return WtsSource(
            source.path, size=size, num_classes=num_classes, activation=activation, anchors=anchors
        )
    if activation is not None or anchors is not None:
        raise OptionError(f"activation= and anchors= are for .wts files; {source.name} has its own")
    return source


def _check_family(found: str | None, wanted: str | None, name: str) -> None:
    if found and wanted and found != wanted:
        raise ModelError(
            f"{name} has the head of a {found} model, not of a {wanted} one. "
            f"Load it with {found}, or let deployrt.load() choose."
        )


def _as_labels(labels: Labels) -> tuple[str, ...]:
    if isinstance(labels, str | os.PathLike):
        return read_labels(labels)
    if not isinstance(labels, list | tuple) or not all(isinstance(each, str) for each in labels):
        raise OptionError("labels must be a list of class names, or the path of a file of them")
    return tuple(labels)


def _input_size(
    image: TensorSpec, metadata: YoloMetadata, asked: tuple[int, int] | None, name: str
) -> tuple[int, int]:
    fixed = image.shape[2:]
    wanted = asked or metadata.size or _DEFAULT_SIZE
    height, width = (side if side > 0 else other for side, other in zip(fixed, wanted, strict=True))
    if asked and asked != (height, width):
        raise OptionError(
            f"{name} takes images of height and width {list(fixed)}, not {list(asked)}. "
            "Export it at that size, or with dynamic shapes."
        )
    stride = metadata.stride or _DEFAULT_STRIDE
    if asked and min(fixed) < 0 and (height % stride or width % stride):
        raise OptionError(f"{name} needs a size that is a multiple of {stride}, not {list(asked)}")
    return height, width


class _Yolo(Detector):
    _family: ClassVar[str]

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
        activation: str | None = None,
        anchors: Any = None,
    ) -> None:
        """Takes FastDeploy's arguments or ``(path, option)``. The file decides the format.

        ``size`` is a side or (height, width), for dynamic exports and .wts files. ``labels`` is a
        list of names or a file of them. ``num_classes`` is checked against the model.
        ``activation`` and ``anchors`` replace the defaults for a .wts file.
        """
        if isinstance(params_file, RuntimeOption):
            if runtime_option is not None:
                raise OptionError("Two runtime options were given. Pass one.")
            runtime_option = params_file
        spec = yolo_spec(
            model_file,
            runtime_option,
            self._family,
            size=size,
            labels=labels,
            num_classes=num_classes,
            activation=activation,
            anchors=anchors,
        )
        super().__init__(spec, runtime_option)

    def predict(
        self,
        image: Any = None,
        conf_threshold: float | None = None,
        nms_iou_threshold: float | None = None,
        *,
        im: Any = None,
        input_image: Any = None,
    ) -> DetectionResult:
        """Detect objects in one image. ``input_image`` is FastDeploy's name for it."""
        if image is not None and input_image is not None:
            raise OptionError("Pass the image once: as image or as input_image")
        chosen = input_image if image is None else image
        return super().predict(chosen, conf_threshold, nms_iou_threshold, im=im)


class YOLOv5(_Yolo):
    """YOLOv5, with or without P6, and other models whose head is [N, anchors, 5 + classes]."""

    _family = "YOLOv5"


class YOLOv8(_Yolo):
    """YOLOv8, YOLO11 and other models whose head is [N, 4 + classes, anchors]."""

    _family = "YOLOv8"
