"""One way in for every model: the files decide the format and the family."""

from __future__ import annotations

import os
from difflib import get_close_matches
from pathlib import Path

from deployrt.errors import ModelError, OptionError
from deployrt.formats.detr import DetrSource
from deployrt.formats.detr.download import fetch_checkpoint
from deployrt.formats.open import open_source
from deployrt.formats.paddle import PaddleSource
from deployrt.formats.store import ModelStore
from deployrt.hub.names import NAMED_MODELS, find_named_model
from deployrt.option import RuntimeOption
from deployrt.vision import detection
from deployrt.vision.detection.detr import detr_spec
from deployrt.vision.detection.model import Detector
from deployrt.vision.detection.paddledet import paddledet_spec
from deployrt.vision.detection.yolo import yolo_spec
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.sidecar import has_sidecar, sidecar_spec

# Without it, "owner/name" could as well be a mistyped "models/picodet".
HUB_PREFIX = "hf://"

_TRAINING_FILES = {
    ".pt": "Export it to ONNX, or for YOLOv5 to .wts.",
    ".pth": "Export it to ONNX, or for YOLOv5 to .wts.",
    ".pdparams": "Export it with PaddleDetection's tools/export_model.py.",
}


def load(path_or_name: str | os.PathLike[str], option: RuntimeOption | None = None) -> Detector:
    """Load a model's folder, file or archive, or a named model, as the class of its family.

    A path that exists wins over a name. Only a name from ``get_model_list``, or a Hugging Face
    repository written as ``hf://owner/name``, is ever downloaded.
    """
    return start_detector(load_spec(path_or_name, option), option)


def start_detector(spec: ModelSpec, option: RuntimeOption | None = None) -> Detector:
    """Start a backend for ``spec``, in the class that it names."""
    kind = getattr(detection, spec.family) if spec.family in detection.__all__ else None
    if not (isinstance(kind, type) and issubclass(kind, Detector)):
        raise ModelError(f"{spec.store.source.name} is of an unknown family, {spec.family!r}")
    return kind.from_spec(spec, option)


def load_spec(
    path_or_name: str | os.PathLike[str], option: RuntimeOption | None = None
) -> ModelSpec:
    """All that ``load`` finds out before it starts a backend."""
    if not isinstance(path_or_name, str | os.PathLike) or not os.fspath(path_or_name):
        raise OptionError(f"Give the model as a path or a name, not as {path_or_name!r:.60}")
    if not isinstance(option, RuntimeOption | None):
        raise OptionError(f"The option must be a RuntimeOption, not {option!r:.60}")
    path = Path(os.path.expanduser(path_or_name))
    if os.path.exists(path):
        return _from_path(path, option)
    if isinstance(path_or_name, str):
        if path_or_name.startswith(HUB_PREFIX):
            return detr_spec(fetch_checkpoint(path_or_name.removeprefix(HUB_PREFIX)), option)
        if named := find_named_model(path_or_name):
            from deployrt.hub.models import download_model, models_folder

            home = None if named.format == "safetensors" else models_folder(option)
            return _from_path(Path(download_model(named.name, home)), option)
    raise ModelError(_not_found(os.fspath(path_or_name), path))


def _from_path(path: Path, option: RuntimeOption | None) -> ModelSpec:
    from deployrt.hub.archive import innermost, is_archive_name

    if path.is_file() and is_archive_name(path.name):
        from deployrt.hub.models import models_folder, unpack_model

        path = unpack_model(path, models_folder(option))
    if advice := path.is_file() and _TRAINING_FILES.get(path.suffix.lower()):
        raise ModelError(f"{path} is a training checkpoint, not an exported model. {advice}")
    if path.name in ("infer_cfg.yml", "config.json") or path.suffix == ".pdiparams":
        path = path.parent
    source = open_source(innermost(path) if path.is_dir() else path)
    file = Path(source.name)
    if isinstance(source, PaddleSource):
        return paddledet_spec(file, option=option)
    if isinstance(source, DetrSource):
        return detr_spec(file, option)
    if has_sidecar(file):
        return sidecar_spec(file, option)
    # By its inputs, since a YOLO file may lie beside another model's infer_cfg.yml.
    inputs = {tensor.name for tensor in ModelStore(source, option).info.inputs}
    has_config = file.with_name("infer_cfg.yml").exists()
    if inputs & {"scale_factor", "im_shape"} or (has_config and "images" not in inputs):
        return paddledet_spec(file, option=option)
    return yolo_spec(file, option)


def _not_found(given: str, path: Path) -> str:
    if "://" in given:
        return f"{given} is an address. Fetch it with deployrt.download, and load the file."
    names = [model.name for model in NAMED_MODELS]
    try:
        neighbours = os.listdir(path.parent)
    except (OSError, ValueError):
        neighbours = []
    close = [
        *(str(path.parent / name) for name in get_close_matches(path.name, neighbours, 1, 0.8)),
        *get_close_matches(given, names, 1, 0.7),
    ]
    if close:
        advice = f"Did you mean {close[0]}?"
    else:
        advice = (
            f"The names are: {', '.join(names)}. "
            f"For another DETR on Hugging Face, write {HUB_PREFIX}owner/name."
        )
    return f"There is no model at {path.absolute()}, and none is named {given!r}. {advice}"
