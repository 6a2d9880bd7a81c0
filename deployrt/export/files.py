"""Writing the model and its JSON file without harming what is there."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from deployrt.cache import write_atomically
from deployrt.errors import OptionError
from deployrt.formats.source import ModelSource
from deployrt.vision.sidecar import sidecar_path


def check_output(output: Path, source: ModelSource) -> None:
    if output.suffix != ".onnx":
        raise OptionError(f"The output must be a file name that ends in .onnx, not {output}")
    inputs = [value for value in vars(source).values() if isinstance(value, Path)]
    inputs += [sidecar_path(path) for path in inputs if path.suffix.lower() == ".onnx"]
    for path in (output, sidecar_path(output)):
        if os.path.isdir(path):
            raise OptionError(f"{path} is a folder. Choose another output.")
        if os.path.exists(path) and any(each.exists() and each.samefile(path) for each in inputs):
            raise OptionError(f"{path} is the export's own input. Choose another output.")


def write_pair(output: Path, model: bytes, sidecar: bytes) -> None:
    """Both files are complete on disk before either replaces an older one."""
    contents = {output: model, sidecar_path(output): sidecar}
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".deployrt-", dir=output.parent) as folder:
            staged = {path: Path(folder, path.suffix[1:]) for path in contents}
            for path, data in contents.items():
                write_atomically(staged[path], data)
            for path in contents:
                os.replace(staged[path], path)
    except OSError as error:
        raise OptionError(
            f"Cannot write {output}: {error.strerror or error}. Choose another output."
        ) from error
