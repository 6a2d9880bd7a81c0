"""Writing an export's files without harming what is there."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from deployrt.cache.files import staging_folder, write_atomically
from deployrt.errors import OptionError
from deployrt.formats.source import ModelSource
from deployrt.vision.sidecar import sidecar_path


def check_output(output: Path, source: ModelSource) -> None:
    if output.suffix != ".onnx":
        raise OptionError(f"The output must be a file name that ends in .onnx, not {output}")
    inputs = list(source.files)
    inputs += [sidecar_path(path) for path in inputs if path.suffix.lower() == ".onnx"]
    for path in (output, sidecar_path(output)):
        if os.path.isdir(path):
            raise OptionError(f"{path} is a folder. Choose another output.")
        if os.path.exists(path) and any(each.exists() and each.samefile(path) for each in inputs):
            raise OptionError(f"{path} is the export's own input. Choose another output.")


def write_together(output: Path, contents: Mapping[Path, bytes]) -> None:
    """Write every file or none. All are complete on disk before any replaces an older one."""
    first = next(iter(contents))
    try:
        first.parent.mkdir(parents=True, exist_ok=True)
        with staging_folder(first) as folder, ExitStack() as undo:
            staged = {path: folder / str(number) for number, path in enumerate(contents)}
            for path, data in contents.items():
                write_atomically(staged[path], data)
            for path, new in staged.items():
                if not path.parent.is_dir():
                    path.parent.mkdir()
                    undo.callback(path.parent.rmdir)
                if os.path.lexists(path):
                    os.replace(path, new.with_suffix(".old"))
                    undo.callback(os.replace, new.with_suffix(".old"), path)
                os.replace(new, path)
                undo.callback(path.unlink)
            undo.pop_all()
    except OSError as error:
        raise OptionError(
            f"Cannot write {output}: {error.strerror or error}. Choose another output."
        ) from error
