"""Finding an export's ``infer_cfg.yml``, checking it against the network, and what it settles."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from deployrt.configs.infer_cfg import InferConfig, read_infer_cfg
from deployrt.configs.labels import Labels, given_labels
from deployrt.configs.textfiles import CONFIG_NAMES
from deployrt.errors import ModelError, OptionError
from deployrt.formats.paddle import PaddleSource
from deployrt.formats.paddle.one_image import OneImageSource
from deployrt.formats.rewired import RewiredSource, Rewiring
from deployrt.formats.source import NetworkInfo
from deployrt.formats.store import ModelStore
from deployrt.log import warn_once
from deployrt.ops.nms.settings import NmsSettings
from deployrt.option import RuntimeOption
from deployrt.vision.clues import Clues
from deployrt.vision.detection.decoder import BoxDecoder
from deployrt.vision.detection.instances import PolygonDecoder
from deployrt.vision.detection.paddledet_heads import SIZE_INPUTS, count_classes

ANY_FAMILY = "PaddleDetectionModel"

_HARD = NmsSettings(score_threshold=0.01, nms_top_k=1000, keep_top_k=100, group_by_class=True)
DEFAULT_NMS = {
    "PPYOLOE": replace(_HARD, iou_threshold=0.7, keep_top_k=300),
    "PPYOLO": NmsSettings("matrix", 0.01, keep_top_k=100, normalized=False, post_threshold=0.01),
    "YOLOv3": replace(_HARD, iou_threshold=0.45),
    "PicoDet": replace(_HARD, score_threshold=0.025, iou_threshold=0.6),
    ANY_FAMILY: _HARD,
}
_ROTATED = replace(
    _HARD, score_threshold=0.1, iou_threshold=0.1, nms_top_k=2000, keep_top_k=-1, normalized=False
)
_KEEP_ALL = NmsSettings("none", score_threshold=0.0, keep_top_k=-1)
# The keys of the NMS block in infer_cfg.yml, and our names for them.
_NMS_KEYS = {
    "nms_threshold": "iou_threshold",
    "nms_eta": "eta",
    "use_gaussian": "gaussian",
    **{key: key for key in ("score_threshold", "nms_top_k", "keep_top_k", "normalized")},
    **{key: key for key in ("background_label", "post_threshold", "gaussian_sigma")},
}


def find_config(clues: Clues) -> Path | None:
    given = clues.keywords.get("config_file")
    if given and not isinstance(given, str | os.PathLike):
        raise OptionError(f"config_file must be a path, not {type(given).__name__}")
    return Path(given).expanduser() if given else clues.beside(*CONFIG_NAMES)


def read_config(clues: Clues) -> tuple[InferConfig, Path]:
    if path := find_config(clues):
        return read_infer_cfg(path), path
    if clues.folder is None:
        raise OptionError("A model in memory needs config_file, the path of its infer_cfg.yml")
    raise ModelError(
        f"{clues.folder / CONFIG_NAMES[0]} is missing. PaddleDetection exports it beside the "
        "model, and PaddleX names it inference.yml. Copy it there, or pass config_file=."
    )


def fitted_store(clues: Clues, config: InferConfig, option: RuntimeOption | None) -> ModelStore:
    """The network as it is to be fed, which is not always as it was declared."""
    source = clues.source
    has_im_size = any((s.name, s.shape[1:]) == ("im_size", (2,)) for s in clues.inputs)
    if has_im_size and clues.format != "engine":
        return ModelStore(RewiredSource(source, Rewiring(im_size=True)), option)
    # CenterNet and SOLOv2 mix a batch's images up. One image's full-size masks can take gigabytes.
    if isinstance(source, PaddleSource) and (config.mask or config.arch in ("CenterNet", "SOLOv2")):
        any_size = config.preprocessing.canvas_range() is None
        return ModelStore(OneImageSource(source, any_size), option)
    return clues.store


def class_names(
    info: NetworkInfo, head: BoxDecoder, listed: tuple[str, ...], labels: Labels | None, path: Path
) -> tuple[str, ...]:
    """``labels``, or else those ``listed`` in the file at ``path`` if they can be the model's."""
    names = listed if labels is None else given_labels(labels)
    classes = count_classes(info, head)
    # A background class comes last, and has no name.
    has_background = info.nms is not None and info.nms.settings.background_label == classes - 1
    if not classes or len(names) in (0, classes, classes - has_background):
        return names
    if labels is not None:
        raise ModelError(f"The model has {classes} classes, but labels= gives {len(names)}")
    start = f"{path} names {len(names)} classes, but the model has {classes}"
    cure = "Correct its label_list, or pass labels=."
    if len(names) < classes:
        warn_once(f"{start}. {cure}")
        return names
    warn_once(
        f"{start}, so they go by their numbers. PaddleDetection writes COCO's or VOC's names when "
        f"it cannot find the annotations at export. {cure}"
    )
    return ()


def check_inputs(info: NetworkInfo, config: InferConfig, name: str, config_path: Path) -> None:
    others = [spec for spec in info.inputs if spec.name not in SIZE_INPUTS]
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


def assumed_nms(
    head: BoxDecoder, family: str, config: InferConfig, name: str, config_path: Path
) -> NmsSettings:
    if head.is_final:
        return _KEEP_ALL
    nms = DEFAULT_NMS[family]
    if isinstance(head, PolygonDecoder):
        nms, family = _ROTATED, "PPYOLOER"
    if config.nms.get("name") in ("MatrixNMS", "MultiClassNMS"):
        is_matrix = config.nms["name"] == "MatrixNMS"
        if is_matrix != (nms.method == "matrix"):
            nms = DEFAULT_NMS["PPYOLO"] if is_matrix else _HARD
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
