"""Choosing the reader for a model file."""

from __future__ import annotations

import os
from pathlib import Path

from deployrt.errors import OptionError
from deployrt.formats.engine import EngineSource, looks_like_engine
from deployrt.formats.folders import FORMATS_BY_SUFFIX, model_in
from deployrt.formats.foreign import refuse_foreign
from deployrt.formats.source import ModelSource, check_model_file
from deployrt.option import ModelFormat

File = str | os.PathLike[str] | bytes


def open_source(
    model_file: File, params_file: File | None = "", model_format: ModelFormat = ModelFormat.AUTOREC
) -> ModelSource:
    """Open a file, folder or buffer. The file decides the format; ``model_format`` breaks ties."""
    if model_format not in (ModelFormat.AUTOREC, ModelFormat.PADDLE, ModelFormat.ONNX):
        raise OptionError(f"deployrt cannot read the model format {model_format!r}")
    model, params = _path_or_buffer(model_file), _path_or_buffer(params_file)
    if model is None:
        raise OptionError("No model was given. Call option.set_model_path(...) first.")
    if isinstance(model, Path) and model.is_dir():
        model = model_in(model)
    kind = _kind_of(model, params is not None, model_format)
    if kind == "paddle":
        from deployrt.formats.paddle import PaddleSource

        return PaddleSource(model, params)
    if kind == "onnx" or isinstance(model, bytes):
        from deployrt.formats.onnx import OnnxSource

        return OnnxSource(model)
    if kind == "wts":
        from deployrt.formats.wts import WtsSource

        return WtsSource(model)
    if kind == "detr":
        from deployrt.formats.detr import DetrSource

        return DetrSource(model.parent)
    return EngineSource(model)


def _path_or_buffer(file: File | None) -> Path | bytes | None:
    if isinstance(file, bytes | bytearray | memoryview):
        return bytes(file) or None
    if file is not None and not isinstance(file, str | os.PathLike):
        raise OptionError(f"A model file must be a path or bytes, not {type(file).__name__}")
    return Path(file).expanduser().absolute() if file else None


def _kind_of(model: Path | bytes, has_params: bool, model_format: ModelFormat) -> str:
    if isinstance(model, Path):
        check_model_file(model)
        if kind := FORMATS_BY_SUFFIX.get(model.suffix.lower()):
            return kind
        with model.open("rb") as file:
            start = file.read(8)
        if looks_like_engine(start):
            return "engine"
        if not has_params and model_format != ModelFormat.PADDLE:
            refuse_foreign(model, start)
    else:
        start = model[:8]
    # The first field of an ONNX model is a number (tag 8); that of a Paddle program is a block.
    if start.startswith(b"\x08"):
        return "onnx"
    if has_params or start.startswith((b"\n", b"{")) or model_format == ModelFormat.PADDLE:
        return "paddle"
    return "onnx"
