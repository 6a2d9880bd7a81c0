"""DETR, from a Hugging Face checkpoint."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from deployrt.errors import ModelError, OptionError
from deployrt.formats.detr import DetrSource
from deployrt.formats.detr.config import CONFIG, PROCESSOR, WEIGHTS, read_json, require_settings
from deployrt.formats.detr.download import fetch_checkpoint
from deployrt.hub.names import DEFAULT_MODEL
from deployrt.log import warn_once
from deployrt.ops.image.base import Step
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import NormalizeImage, Permute, ShortestEdgeResize
from deployrt.ops.nms.settings import NmsSettings
from deployrt.option import RuntimeOption
from deployrt.vision.clues import Clues, Evidence, Rank
from deployrt.vision.detection.decoder import BoxDecoder
from deployrt.vision.detection.model import Detector
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.sidecar import has_sidecar, sidecar_spec

_HUB_NAME = re.compile(r"(?P<prefix>hf://)?(?P<repository>\w[\w.-]*/\w[\w.-]*)")
_FILE_SUFFIXES = (".onnx", ".safetensors", ".json", ".wts", ".engine", ".pdmodel")
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_BILINEAR = 2  # Pillow's number for it.


def detr_spec(
    model: str | os.PathLike[str] = DEFAULT_MODEL, option: RuntimeOption | None = None
) -> ModelSpec:
    """Describe a checkpoint: a local folder, or else a name on the Hugging Face Hub."""
    if not isinstance(model, str | os.PathLike):
        raise OptionError(f"A DETR model is a folder or a Hub name, not {type(model).__name__}")
    if has_sidecar(model) and (exported := sidecar_spec(model, option)).family == "DETR":
        return exported
    return describe(Clues(_find_folder(model) / WEIGHTS, option), option)


def recognise(clues: Clues) -> Evidence | None:
    reason = f"its {CONFIG} gives the model type detr"
    return Evidence(Rank.METADATA, reason) if clues.format == "detr" else None


def describe(clues: Clues, option: RuntimeOption | None) -> ModelSpec:
    source, store = clues.source, clues.store
    if not isinstance(source, DetrSource):
        raise _not_a_checkpoint(clues.name)
    preprocessing = _read_preprocessing(source.folder / PROCESSOR)
    boxes, scores = store.info.outputs
    return ModelSpec(
        "DETR",
        store,
        preprocessing,
        BoxDecoder("boxes_scores", (boxes.name, scores.name), space="unit", clip=True),
        NmsSettings("none", score_threshold=0.5, keep_top_k=boxes.shape[1], multi_label=False),
        source.config.labels,
    )


def _find_folder(model: str | os.PathLike[str]) -> Path:
    path = Path(model).expanduser()
    if path.is_file() and path.name in (CONFIG, WEIGHTS):
        return path.parent
    if (path / CONFIG).exists():
        return path
    if path.exists():
        raise _not_a_checkpoint(path)
    name = _HUB_NAME.fullmatch(model) if isinstance(model, str) else None
    # "runs/detr" is a mistyped path if there is a folder "runs".
    is_a_path = path.parent.is_dir() or path.suffix in _FILE_SUFFIXES
    if name and (name["prefix"] or not is_a_path or model == DEFAULT_MODEL):
        return fetch_checkpoint(name["repository"])
    raise ModelError(f"{model} does not exist, and is not a Hub name such as {DEFAULT_MODEL}")


def _not_a_checkpoint(path: object) -> ModelError:
    return ModelError(
        f"{path} is not a DETR checkpoint, which is a folder with {CONFIG} and {WEIGHTS}. "
        "For YOLOv5, YOLOv8, Paddle and exported models, let deployrt.load() choose the class."
    )


def _read_preprocessing(path: Path) -> Preprocessing:
    if not path.exists():
        warn_once(f"{path} is missing: assuming the preprocessing of {DEFAULT_MODEL}.")
    config = read_json(path) if path.exists() else {}
    # Padding to a fixed size would need the attention mask that the network is built without.
    require_settings(
        config, {"resample": _BILINEAR, "rescale_factor": 1 / 255, "pad_size": None}, path
    )
    try:
        resize = [_resize(config)] if config.get("do_resize", True) else []
        normalize = NormalizeImage(
            config.get("image_mean", _IMAGENET_MEAN),
            config.get("image_std", _IMAGENET_STD),
            is_scale=config.get("do_rescale", True),
            norm_type="mean_std" if config.get("do_normalize", True) else "none",
        )
        return Preprocessing((*resize, normalize, Permute()))
    except OptionError as error:
        raise ModelError(f"{path}: {error}") from error


def _resize(config: dict[str, Any]) -> Step:
    size = config.get("size", 800)
    if not isinstance(size, dict):  # Early releases wrote two numbers.
        return ShortestEdgeResize(size, config.get("max_size", 1333))
    size = {key: value for key, value in size.items() if value is not None}
    if size.keys() != {"shortest_edge", "longest_edge"}:
        raise OptionError(f"size must give shortest_edge and longest_edge, not {sorted(size)[:6]}")
    return ShortestEdgeResize(size["shortest_edge"], size["longest_edge"])


class DETR(Detector):
    """DETR with a ResNet backbone. With no arguments it is facebook/detr-resnet-50."""

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        runtime_option: RuntimeOption | None = None,
    ) -> None:
        super().__init__(detr_spec(model, runtime_option), runtime_option)
