"""Finding the model in a folder, or from any of the files that were exported with it."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from deployrt.configs.textfiles import CONFIG_NAMES
from deployrt.errors import ModelError
from deployrt.formats.detr.config import CONFIG, PROCESSOR, WEIGHTS, read_json
from deployrt.formats.foreign import refuse_foreign_among
from deployrt.formats.onnx.exported import SIDECAR_SUFFIX
from deployrt.formats.paddle import find_program

FORMATS_BY_SUFFIX = {
    ".onnx": "onnx",
    ".pdmodel": "paddle",
    ".json": "paddle",
    ".pdiparams": "paddle",  # So that the Paddle reader can say that the files are swapped.
    ".wts": "wts",
    ".safetensors": "detr",
    ".engine": "engine",
    ".plan": "engine",
    ".trt": "engine",
}
_FILES_OF_THE_FOLDER = (
    *CONFIG_NAMES,
    *("inference_cls.yaml", "deploy.yaml", "metadata.yaml", "__params__", CONFIG, PROCESSOR),
)
# How a file's name ends, and how that of its model may.
_FILES_OF_A_MODEL = {
    ".pdiparams": (".json", ".pdmodel"),
    ".pdiparams.info": (".json", ".pdmodel"),
    SIDECAR_SUFFIX: (".onnx", ""),
    ".onnx.data": (".onnx",),
    ".onnx_data": (".onnx",),
}
_MOST_FOLDERS = 50


def model_for(path: Path) -> Path:
    """The model, or its folder, if ``path`` is a file that goes with one. Otherwise ``path``."""
    for ending, others in _FILES_OF_A_MODEL.items():
        if path.name.endswith(ending) and path.is_file():
            models = (path.parent / (path.name.removesuffix(ending) + other) for other in others)
            return next(filter(Path.is_file, models), path.parent)
    return path.parent if path.name in _FILES_OF_THE_FOLDER else path


def model_in(folder: Path) -> Path:
    """The only one of ``models_in``."""
    models = models_in(folder)
    if len(models) > 1:
        raise several_models(folder, models)
    return models[0]


def several_models(folder: Path, models: list[Path], more: str = "") -> ModelError:
    names = ", ".join(str(path.relative_to(folder)) for path in models)
    return ModelError(f"{folder} holds several models ({names}). Name one of the files.{more}")


def models_in(folder: Path) -> list[Path]:
    """The models in ``folder`` or, if there are none, in the folders directly inside it."""
    entries = _entries(folder)
    if found := _models_among(folder, entries):
        return found
    inner = {}
    for entry in [entry for entry in entries if entry.is_dir()][:_MOST_FOLDERS]:
        with suppress(ModelError):
            inner[entry] = _entries(entry)
    if found := [model for entry, its in inner.items() for model in _models_among(entry, its)]:
        return found
    refuse_foreign_among([*entries, *(path for its in inner.values() for path in its)])
    raise ModelError(
        f"{folder} holds no model: expected model.pdmodel, model.json or __model__, or an .onnx, "
        ".wts, .safetensors or .engine file"
    )


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise ModelError(f"Cannot read {folder}: {error.strerror}") from error


def _models_among(folder: Path, entries: list[Path]) -> list[Path]:
    if program := find_program(folder):
        return [program]
    # Such a repository may hold an ONNX export too, which lacks the decoding that we build in.
    with suppress(ModelError):
        if folder / WEIGHTS in entries and read_json(folder / CONFIG).get("model_type") == "detr":
            return [folder / WEIGHTS]
    for kind in ("onnx", "wts", "detr", "engine"):
        found = [path for path in entries if FORMATS_BY_SUFFIX.get(path.suffix.lower()) == kind]
        if found := [path for path in found if not path.is_dir()]:
            return found
    return []
