"""Detectors that PaddleDetection exports: PP-YOLOE, PP-YOLO, YOLOv3 and PicoDet."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from deployrt.configs.infer_cfg import InferConfig, read_infer_cfg
from deployrt.errors import ModelError, OptionError
from deployrt.formats.open import File, open_source
from deployrt.formats.paddle import PaddleSource
from deployrt.formats.paddle.files import in_either_format
from deployrt.formats.source import NetworkInfo
from deployrt.formats.store import ModelStore
from deployrt.log import warn_once
from deployrt.ops.nms.settings import NmsSettings
from deployrt.option import ModelFormat, RuntimeOption
from deployrt.vision.detection.decoder import BoxDecoder
from deployrt.vision.detection.model import Detector
from deployrt.vision.detection.paddledet_heads import FINAL_LAYOUTS, find_head, reads_input
from deployrt.vision.pipeline.spec import ModelSpec

ANY_FAMILY = "PaddleDetectionModel"
_CONFIG_NAMES = ("infer_cfg.yml", "infer_cfg.yaml", "inference.yml")
_INPUTS_BESIDE_IMAGE = ("scale_factor", "im_shape")

_HARD = NmsSettings(score_threshold=0.01, nms_top_k=1000, keep_top_k=100, group_by_class=True)
_DEFAULT_NMS = {
    "PPYOLOE": replace(_HARD, iou_threshold=0.7, keep_top_k=300),
    "PPYOLO": NmsSettings("matrix", 0.01, keep_top_k=100, normalized=False, post_threshold=0.01),
    "YOLOv3": replace(_HARD, iou_threshold=0.45),
    "PicoDet": replace(_HARD, score_threshold=0.025, iou_threshold=0.6),
    ANY_FAMILY: _HARD,
}
_KEEP_ALL = NmsSettings("none", score_threshold=0.0, keep_top_k=-1)
# The keys of the NMS block in infer_cfg.yml, and our names for them.
_NMS_KEYS = {
    "nms_threshold": "iou_threshold",
    "nms_eta": "eta",
    "use_gaussian": "gaussian",
    **{key: key for key in ("score_threshold", "nms_top_k", "keep_top_k", "normalized")},
    **{key: key for key in ("background_label", "post_threshold", "gaussian_sigma")},
}


def paddledet_spec(
    model_file: File,
    params_file: File | None = None,
    config_file: str | os.PathLike[str] | None = None,
    option: RuntimeOption | None = None,
    family: str = ANY_FAMILY,
    model_format: ModelFormat = ModelFormat.AUTOREC,
) -> ModelSpec:
    """Describe an export, given as a folder or as files. By default its family is worked out."""
    if model_file and isinstance(model_file, str | os.PathLike):
        model_file = in_either_format(Path(model_file).expanduser())
    store = ModelStore(open_source(model_file, params_file, model_format), option)
    info, name = store.info, store.source.name
    config_path = _config_path(model_file, config_file, store)
    config = read_infer_cfg(config_path)
    head = find_head(info, config, name)
    if head is None or _other_class(info, len(config.labels)):
        raise _not_paddledet(store, len(config.labels))
    _check_inputs(info, config, name, config_path)
    family = _settle_family(family, _families(info, config), name)
    if config.mask:
        warn_once(f"{name} also predicts masks. Only its boxes are returned.")
    nms = info.nms.settings if info.nms else _assumed_nms(head, family, config, name, config_path)
    return ModelSpec(family, store, config.preprocessing, head, nms, config.labels)


class PaddleDetectionModel(Detector):
    """Any one-stage detector exported by PaddleDetection.

    Takes ``(folder, option)``, or FastDeploy's files. The model may also be an ONNX file or a
    TensorRT engine made from the export, with its ``infer_cfg.yml``.
    """

    _family = ANY_FAMILY

    def __init__(
        self,
        model_file: File,
        params_file: File | RuntimeOption | None = None,
        config_file: str | os.PathLike[str] | None = None,
        runtime_option: RuntimeOption | None = None,
        model_format: ModelFormat = ModelFormat.AUTOREC,
        *,
        option: RuntimeOption | None = None,
    ) -> None:
        options = [given for given in (runtime_option, option) if given is not None]
        if isinstance(params_file, RuntimeOption):
            options, params_file = [*options, params_file], None
        if len(options) > 1 or not all(isinstance(given, RuntimeOption) for given in options):
            raise OptionError(f"{type(self).__name__} takes one RuntimeOption, or none")
        option = options[0] if options else None
        spec = paddledet_spec(
            model_file, params_file, config_file, option, self._family, model_format
        )
        super().__init__(spec, option)


class PPYOLOE(PaddleDetectionModel):
    """PP-YOLOE and PP-YOLOE+."""

    _family = "PPYOLOE"


class PPYOLO(PaddleDetectionModel):
    """PP-YOLO, PP-YOLOv2 and PP-YOLO tiny."""

    _family = "PPYOLO"


class YOLOv3(PaddleDetectionModel):
    """PaddleDetection's YOLOv3, with any backbone."""

    _family = "YOLOv3"


class PicoDet(PaddleDetectionModel):
    """PP-PicoDet."""

    _family = "PicoDet"


def _config_path(model_file: File, given: str | os.PathLike[str] | None, store: ModelStore) -> Path:
    if given and not isinstance(given, str | os.PathLike):
        raise OptionError(f"config_file must be a path, not {type(given).__name__}")
    if given:
        return Path(given).expanduser()
    if not isinstance(model_file, Path):
        raise OptionError("A model in memory needs config_file, the path of its infer_cfg.yml")
    folder = model_file if model_file.is_dir() else model_file.parent
    for name in _CONFIG_NAMES:
        if (folder / name).exists():
            return folder / name
    if not isinstance(store.source, PaddleSource) and _other_class(store.info, None):
        raise _not_paddledet(store, None)
    raise ModelError(
        f"{folder / _CONFIG_NAMES[0]} is missing. PaddleDetection exports it beside the model; "
        "copy it there, or pass config_file."
    )


def _other_class(info: NetworkInfo, classes: int | None) -> str | None:
    """The class for a model that is plainly not PaddleDetection's."""
    inputs = {spec.name for spec in info.inputs}
    if inputs & {"pixel_values", "pixel_mask"}:
        return "DETR"
    if not info.outputs or inputs & {"image", *_INPUTS_BESIDE_IMAGE}:
        return None
    shape = info.outputs[0].shape
    if len(shape) != 3 or info.nms:
        return None
    if 0 < shape[1] < shape[2] or shape[2] < 0:
        return "YOLOv8"
    return "YOLOv5" if inputs == {"images"} or shape[2] - 5 == classes else None


def _not_paddledet(store: ModelStore, classes: int | None) -> ModelError:
    name = store.source.name
    if other := _other_class(store.info, classes):
        return ModelError(
            f"{name} is a {other} model, not a PaddleDetection export. "
            f"Use deployrt.{other}, or deployrt.load, which picks the class."
        )
    outputs = ", ".join(f"{spec.name} {list(spec.shape)}" for spec in store.info.outputs)
    return ModelError(
        f"{name} does not give the boxes of a PaddleDetection detector: its outputs are "
        f"{outputs}. Use deployrt.Runtime to run it as a bare network."
    )


def _check_inputs(info: NetworkInfo, config: InferConfig, name: str, config_path: Path) -> None:
    others = [spec for spec in info.inputs if spec.name not in _INPUTS_BESIDE_IMAGE]
    if [len(spec.shape) for spec in others] != [4]:
        inputs = ", ".join(f"{spec.name} {list(spec.shape)}" for spec in info.inputs)
        raise ModelError(
            f"{name} takes {inputs}, but a detector takes one image and at most scale_factor and "
            "im_shape. Use deployrt.Runtime to run it as a bare network."
        )
    shape, sizes = others[0].shape, config.preprocessing.canvas_range()
    channels, *wanted = shape[1:] if config.preprocessing.channels_first else shape[3:] + shape[1:3]
    if channels not in (3, -1):
        raise ModelError(
            f"The steps in {config_path} do not give the layout {list(shape)} that {name} takes. "
            "The file may be cut short, or lack its Permute step."
        )
    if sizes and any(
        size >= 0 and not low <= size <= high
        for size, low, high in zip(wanted, sizes[0], sizes[2], strict=True)
    ):
        raise ModelError(
            f"{config_path} resizes images to {list(sizes[1])}, but {name} takes {wanted}. "
            "Take both files from the same export."
        )


def _families(info: NetworkInfo, config: InferConfig) -> tuple[str, ...]:
    """The classes that fit the model, the likeliest first. Empty if the files do not say."""
    if config.arch == "PicoDet" or (config.arch == "GFL" and config.fpn_stride):
        return ("PicoDet",)
    if config.arch == "PPYOLOE":
        return ("PPYOLOE",)
    if config.arch != "YOLO":
        return ()
    if not reads_input(info, "im_shape"):
        return ("PPYOLOE",)
    is_matrix = info.nms is not None and info.nms.settings.method == "matrix"
    return ("PPYOLO", "YOLOv3") if is_matrix else ("YOLOv3", "PPYOLO")


def _settle_family(asked: str, fitting: tuple[str, ...], name: str) -> str:
    if asked not in _DEFAULT_NMS:
        raise OptionError(f"The family must be one of {', '.join(_DEFAULT_NMS)}, not {asked!r}")
    if not fitting or asked in fitting:
        return asked
    if asked != ANY_FAMILY:
        raise ModelError(
            f"{name} is a {fitting[0]} model by its infer_cfg.yml and inputs, not a {asked}. "
            f"Use deployrt.{fitting[0]}, or deployrt.load, which picks the class."
        )
    return fitting[0]


def _assumed_nms(
    head: BoxDecoder, family: str, config: InferConfig, name: str, config_path: Path
) -> NmsSettings:
    if head.layout in FINAL_LAYOUTS:
        return _KEEP_ALL
    nms = _DEFAULT_NMS[family]
    if config.nms.get("name") in ("MatrixNMS", "MultiClassNMS"):
        is_matrix = config.nms["name"] == "MatrixNMS"
        if is_matrix != (nms.method == "matrix"):
            nms = _DEFAULT_NMS["PPYOLO"] if is_matrix else _HARD
    given = {_NMS_KEYS[key]: value for key, value in config.nms.items() if key in _NMS_KEYS}
    try:
        nms = replace(nms, **given)
    except OptionError as error:
        raise ModelError(f"{config_path}: {error}") from error
    origin = f"those of {config_path.name}" if given else f"the defaults of {family}"
    overlap = "matrix NMS" if nms.method == "matrix" else f"IoU {nms.iou_threshold}"
    warn_once(
        f"{name} holds no NMS settings, so {origin} are used: score {nms.score_threshold}, "
        f"{overlap}, top-k {nms.nms_top_k}, keep {nms.keep_top_k}. Set model.nms to change them."
    )
    return nms
