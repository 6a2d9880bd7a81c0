"""YOLOv5 and YOLOv8, from ONNX files, Paddle models, TensorRT engines or .wts weights."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from deployrt.compat.inner.attributes import option_among
from deployrt.configs.labels import COCO_LABELS, Labels, given_labels
from deployrt.errors import ModelError, OptionError
from deployrt.formats.open import File
from deployrt.formats.rewired import RewiredSource, Rewiring
from deployrt.formats.store import ModelStore
from deployrt.formats.wts.source import WtsSource, as_class_count, as_size
from deployrt.log import warn_once
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import Letterbox, NormalizeImage, Permute
from deployrt.ops.nms.settings import NmsSettings
from deployrt.option import ModelFormat, RuntimeOption
from deployrt.tensors import TensorSpec
from deployrt.vision.clues import Clues, Evidence, Rank
from deployrt.vision.detection.decoder import BoxDecoder
from deployrt.vision.detection.yolo_head import read_head
from deployrt.vision.detection.yolo_metadata import YoloMetadata, parse_metadata, read_metadata
from deployrt.vision.detection.yolo_own_nms import without_own_nms
from deployrt.vision.detection.yolo_table import YoloHead
from deployrt.vision.detection.yolo_veto import CheckedYolo
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.sidecar import exported_spec

_DEFAULT_SIZE = (640, 640)
_DEFAULT_STRIDE = 32


def recognise(family: str, clues: Clues) -> Evidence | None:
    head = clues.ask(_head_if_any)
    return head.evidence if head and _family_of(head, clues) == family else None


def recognise_nothing(clues: Clues) -> Evidence:
    """Looking for a YOLO's head gives the best account of what else a network is."""
    return Evidence(Rank.NOTHING, "no family knows it")


def _head_if_any(clues: Clues) -> YoloHead | None:
    with suppress(ModelError):
        return read_head(clues)
    return None


def _family_of(head: YoloHead, clues: Clues) -> str:
    return head.family or ("YOLOv8" if clues.ask(read_metadata).task else "YOLOv5")


def describe(
    family: str | None,
    clues: Clues,
    option: RuntimeOption | None,
    *,
    size: int | Sequence[int] | None = None,
    labels: Labels | None = None,
    num_classes: int | None = None,
    layout: str | None = None,
    activation: str | None = None,
    anchors: Any = None,
) -> ModelSpec:
    """With a ``family``, a model of the other one is refused."""
    size, num_classes, name = as_size(size), as_class_count(num_classes), clues.name
    head = read_head(clues, family)
    _check_family(head.family, family, name)
    if isinstance(clues.source, WtsSource):
        if layout not in (None, head.layout):
            raise OptionError(f"{name} is a .wts file, so its layout is {head.layout}")
        path = clues.source.path
        store = ModelStore(
            WtsSource(
                path, size=size, num_classes=num_classes, activation=activation, anchors=anchors
            ),
            option,
        )
        metadata = parse_metadata(store.info.metadata, name)
        head = replace(head, classes=store.info.outputs[0].shape[2] - 5)
    elif activation is not None or anchors is not None:
        raise OptionError(f"activation= and anchors= are for .wts files; {name} has its own")
    else:
        head = head if layout else without_own_nms(clues, head)
        store, metadata = rewired(clues, head, option), clues.ask(read_metadata)

    outputs = head.outputs or tuple(output.name for output in store.info.outputs)
    decoder = BoxDecoder(head.layout, outputs, space="network", clip=True)
    names = class_names(head, metadata, labels, num_classes, name)
    family = family or _family_of(head, clues)
    return letterboxed_spec(family, store, decoder, metadata, size, names)


def letterboxed_spec(
    family: str,
    store: ModelStore,
    decoder: BoxDecoder,
    metadata: YoloMetadata,
    size: tuple[int, int] | None,
    names: tuple[str, ...],
) -> ModelSpec:
    info, name, stride = store.info, store.source.name, metadata.stride or _DEFAULT_STRIDE
    letterbox = Letterbox(_input_size(info.inputs[0], metadata, size, name), stride=stride)
    nms = NmsSettings("none", keep_top_k=-1) if decoder.is_final else NmsSettings()
    if isinstance(store.source, RewiredSource) and (cut := store.source.rewiring.before_nms):
        nms = cut.settings
    return ModelSpec(
        family,
        store,
        Preprocessing((letterbox, NormalizeImage(), Permute())),
        decoder,
        info.nms.settings if info.nms else nms,
        names,
    )


def yolo_spec(
    model_file: File,
    option: RuntimeOption | None = None,
    family: str | None = None,
    params_file: File | None = None,
    model_format: ModelFormat = ModelFormat.AUTOREC,
    **keywords: Any,
) -> ModelSpec:
    """``describe``, for a file that may also be an export of ours."""
    clues = Clues(model_file, option, keywords, params_file, model_format)
    if exported := exported_spec(clues, option):
        _check_family(exported.family, family, clues.name)
        return exported
    return describe(family, clues, option, **clues.keywords)


def rewired(clues: Clues, head: YoloHead, option: RuntimeOption | None) -> ModelStore:
    rewiring = replace(head.rewiring, grey=clues.inputs[0].shape[1] == 1)
    if rewiring == Rewiring():
        return clues.store
    if clues.format == "engine":
        fault = "takes one channel" if rewiring.grey else "has a head that deployrt must rearrange"
        raise ModelError(
            f"{clues.name} {fault}, and an engine cannot be changed. Load the ONNX file that it "
            "was built from, with use_trt_backend()."
        )
    return ModelStore(RewiredSource(clues.source, rewiring), option)


def class_names(
    head: YoloHead,
    metadata: YoloMetadata,
    labels: Labels | None,
    num_classes: int | None,
    name: str,
) -> tuple[str, ...]:
    names = metadata.names if labels is None else given_labels(labels)
    classes = head.classes or num_classes or len(metadata.names)
    names_origin = "its metadata" if labels is None else "labels="
    for claimed, origin in ((num_classes, "num_classes="), (len(names), names_origin)):
        if classes and claimed and claimed != classes:
            raise ModelError(
                f"{name}: its output has a class count of {classes}, but {origin} gives "
                f"{claimed}. Keypoints, masks and angles are read as Ultralytics exports them only."
            )
    if not names and classes == len(COCO_LABELS):
        warn_once(f"{name} has 80 unnamed classes: assuming COCO's. Pass labels= to name them.")
        return COCO_LABELS
    return names


def _check_family(found: str | None, wanted: str | None, name: str) -> None:
    if found and wanted and found != wanted:
        raise ModelError(
            f"{name} has the head of a {found} model, not of a {wanted} one. "
            f"Load it with {found}, or let deployrt.load() choose."
        )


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


class _Yolo(CheckedYolo):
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
        layout: str | None = None,
        activation: str | None = None,
        anchors: Any = None,
    ) -> None:
        """Takes FastDeploy's arguments or ``(path, option)``. The file decides the format.

        ``size`` is a side or (height, width), for dynamic exports and .wts files. ``labels`` is a
        list of names or a file of them. ``num_classes`` is checked against the model.
        ``layout`` says how to read an output whose file leaves that open. ``activation`` and
        ``anchors`` replace the defaults for a .wts file.
        """
        runtime_option, params_file = option_among(params_file, runtime_option)
        spec = yolo_spec(
            model_file,
            runtime_option,
            self._family,
            params_file,
            model_format if model_format == ModelFormat.PADDLE else ModelFormat.AUTOREC,
            size=size,
            labels=labels,
            num_classes=num_classes,
            layout=layout,
            activation=activation,
            anchors=anchors,
        )
        super().__init__(spec, runtime_option)


class YOLOv5(_Yolo):
    """YOLOv5, with or without P6, and other models whose head is [N, anchors, 5 + classes]."""

    _family = "YOLOv5"


class YOLOv8(_Yolo):
    """YOLOv8, YOLO11 and other models whose head is [N, 4 + classes, anchors]."""

    _family = "YOLOv8"
