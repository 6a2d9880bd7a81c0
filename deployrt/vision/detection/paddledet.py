"""Detectors that PaddleDetection exports."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from deployrt.configs.infer_cfg import InferConfig
from deployrt.configs.labels import Labels
from deployrt.errors import ModelError, OptionError
from deployrt.formats.open import File
from deployrt.formats.paddle.files import in_either_format
from deployrt.formats.source import NetworkInfo
from deployrt.option import ModelFormat, RuntimeOption
from deployrt.vision.clues import Clues, Evidence, Rank, listed
from deployrt.vision.detection.model import Detector
from deployrt.vision.detection.paddledet_config import (
    ANY_FAMILY,
    DEFAULT_NMS,
    assumed_nms,
    check_inputs,
    class_names,
    find_config,
    fitted_store,
    read_config,
)
from deployrt.vision.detection.paddledet_heads import (
    count_classes,
    find_head,
    has_paddle_inputs,
    reads_input,
)
from deployrt.vision.detection.yolo_head import read_head
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.refusals import BARE_NETWORK
from deployrt.vision.sidecar import exported_spec


def recognise(family: str, clues: Clues) -> Evidence | None:
    claimant, evidence = clues.ask(_claim)
    return evidence if claimant == family else None


def _claim(clues: Clues) -> tuple[str, Evidence | None]:
    has_inputs, path = has_paddle_inputs(clues), find_config(clues)
    if not has_inputs and (path is None or _is_plainly_other(clues)):
        return ANY_FAMILY, None
    config, info = _config_if_any(clues), clues.store.info
    if config is None or path is None:  # Describing it will say what is wrong with the file.
        rank = Rank.NAMES if has_inputs else Rank.HINT
        return ANY_FAMILY, Evidence(rank, "it has the files or inputs of PaddleDetection")
    rank = Rank.METADATA
    if not has_inputs:  # Renamed inputs, or another model that lies in the same folder.
        head = find_head(info, config, clues.name)
        fits = head is not None and count_classes(info, head) in (0, len(config.labels))
        rank = Rank.NAMES if fits else Rank.HINT
    reason = f"its {path.name} gives the architecture {config.arch!r:.40}"
    return (*_families(info, config), ANY_FAMILY)[0], Evidence(rank, reason)


def describe(
    family: str,
    clues: Clues,
    option: RuntimeOption | None,
    *,
    config_file: str | os.PathLike[str] | None = None,
    labels: Labels | None = None,
) -> ModelSpec:
    """``config_file`` is among the clues already."""
    if not has_paddle_inputs(clues) and _is_plainly_other(clues):
        other = "DETR" if clues.format == "detr" else read_head(clues).family or "YOLOv8"
        raise _wrong_class(clues.name, other, "PaddleDetection export")
    config, config_path = clues.ask(read_config)
    store, name = fitted_store(clues, config, option), clues.name
    info = store.info
    head = find_head(info, config, name)
    if head is None:
        raise _no_boxes(clues)
    check_inputs(info, config, name, config_path)
    family = _settle_family(family, _families(info, config), name)
    nms = info.nms.settings if info.nms else assumed_nms(head, family, config, name, config_path)
    names = class_names(info, head, config.labels, labels, config_path)
    return ModelSpec(family, store, config.preprocessing, head, nms, names)


def paddledet_spec(
    model_file: File,
    params_file: File | None = None,
    config_file: str | os.PathLike[str] | None = None,
    option: RuntimeOption | None = None,
    family: str = ANY_FAMILY,
    model_format: ModelFormat = ModelFormat.AUTOREC,
    labels: Labels | None = None,
) -> ModelSpec:
    """Describe an export, given as a folder or as files. By default its family is worked out."""
    if model_file and isinstance(model_file, str | os.PathLike):
        model_file = in_either_format(Path(model_file).expanduser())
    keywords = {"config_file": config_file, "labels": labels}
    clues = Clues(model_file, option, keywords, params_file, model_format)
    if not find_config(clues) and (exported := exported_spec(clues, option)):
        if exported.family not in (DEFAULT_NMS if family == ANY_FAMILY else (family, ANY_FAMILY)):
            raise _wrong_class(clues.name, exported.family, family)
        return exported
    return describe(family, clues, option, **clues.keywords)


class PaddleDetectionModel(Detector):
    """Any detector exported by PaddleDetection.

    Takes ``(folder, option)``, or FastDeploy's files. The model may also be an ONNX file or a
    TensorRT engine made from the export, with its ``infer_cfg.yml``. ``labels``, a list of names
    or a file of them, replaces that file's.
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
        labels: Labels | None = None,
    ) -> None:
        options = [given for given in (runtime_option, option) if given is not None]
        if isinstance(params_file, RuntimeOption):
            options, params_file = [*options, params_file], None
        if len(options) > 1 or not all(isinstance(given, RuntimeOption) for given in options):
            raise OptionError(f"{type(self).__name__} takes one RuntimeOption, or none")
        option = options[0] if options else None
        spec = paddledet_spec(
            model_file, params_file, config_file, option, self._family, model_format, labels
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


def _is_plainly_other(clues: Clues) -> bool:
    """For a network without PaddleDetection's inputs, which a tool may only have renamed."""
    if not clues.outputs:
        return True
    shape = clues.outputs[0].shape
    if clues.names & {"pixel_values", "orig_target_sizes"} or "task" in clues.metadata:
        return True
    if len(shape) != 3 or clues.store.info.nms:
        return False
    if 0 < shape[1] < shape[2] or shape[2] < 0 or clues.inputs[0].name == "images":
        return True
    config = _config_if_any(clues)
    return config is not None and shape[2] - 5 == len(config.labels)


def _config_if_any(clues: Clues) -> InferConfig | None:
    with suppress(ModelError):
        return clues.ask(read_config)[0] if find_config(clues) else None
    return None


def _wrong_class(name: str, right: str, asked: str) -> ModelError:
    return ModelError(
        f"{name} is a {right} model, not a {asked}. "
        f"Use deployrt.{right}, or deployrt.load, which picks the class."
    )


def _no_boxes(clues: Clues) -> ModelError:
    start = f"{clues.name} returns {listed(clues.outputs)}"
    if all(set(output.shape) <= {1} for output in clues.outputs):
        return ModelError(
            f"{start}: only sums, which PaddleDetection up to 2.4 exports for timing when it is "
            "given exclude_nms=True. They hold no boxes. Export the model again without that."
        )
    if any(output.shape[-1:] == (10,) for output in clues.outputs):
        what = "rotated boxes after an NMS that deployrt cannot cut off"
    else:
        what = "which are not the boxes of a PaddleDetection detector"
    return ModelError(f"{start}, {what}. {BARE_NETWORK}")


def _families(info: NetworkInfo, config: InferConfig) -> tuple[str, ...]:
    """The classes that fit the model, the likeliest first. Empty if the files do not say."""
    if config.arch == "PicoDet" or (config.arch == "GFL" and config.fpn_stride):
        return ("PicoDet",)
    if config.arch == "PPYOLOE":
        return ("PPYOLOE",)
    if config.arch != "YOLO" or _is_rotated(info):
        return ()
    if not (reads_input(info, "im_shape") or reads_input(info, "im_size")):
        return ("PPYOLOE",)
    is_matrix = info.nms is not None and info.nms.settings.method == "matrix"
    return ("PPYOLO", "YOLOv3") if is_matrix else ("YOLOv3", "PPYOLO")


def _is_rotated(info: NetworkInfo) -> bool:
    return len(info.outputs) == 2 and info.outputs[0].shape[2:] == (8,)


def _settle_family(asked: str, fitting: tuple[str, ...], name: str) -> str:
    if not fitting or asked in fitting:
        return asked
    if asked != ANY_FAMILY:
        raise _wrong_class(name, fitting[0], f"{asked}, by its infer_cfg.yml and inputs")
    return fitting[0]
