"""Putting a bundle into a folder that may hold other things."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from deployrt import board
from deployrt.errors import OptionError
from deployrt.export.files import write_together
from deployrt.formats.source import ModelSource

_CHECKSUMS = "SHA256SUMS"  # As sha256sum writes it. It tells our files from the user's.


def write_bundle(folder: Path, files: Mapping[str, bytes], source: ModelSource) -> None:
    """Write ``files`` and the runner. Of what is there, only an unedited bundle is replaced."""
    root = Path(board.__file__).parent
    runner = [root / "infer.py", *sorted(root.glob("bundle_runner/*.py"))]
    contents = {**files, **{p.relative_to(root).as_posix(): p.read_bytes() for p in runner}}
    lines = [_line(name, data) for name, data in contents.items()]
    try:
        _check_replaceable(folder, contents, source)
    except OSError as error:
        raise OptionError(
            f"Cannot read {error.filename}: {error.strerror}. Choose another folder."
        ) from error
    contents[_CHECKSUMS] = b"".join(line + b"\n" for line in lines)
    write_together(folder, {folder / name: data for name, data in contents.items()})


def _check_replaceable(folder: Path, contents: Mapping[str, bytes], source: ModelSource) -> None:
    if os.path.lexists(folder) and not folder.is_dir():
        raise OptionError(f"{folder} is not a folder. Choose another for the bundle.")
    listed = (
        (folder / _CHECKSUMS).read_bytes().splitlines() if (folder / _CHECKSUMS).exists() else []
    )
    if listed and not any(line.endswith(b"  bundle_runner/__init__.py") for line in listed):
        raise _in_the_way(folder / _CHECKSUMS)
    for name, data in contents.items():
        path = folder / name
        if not os.path.lexists(path):
            continue
        if path.is_symlink() or not path.is_file():
            raise _in_the_way(path)
        if any(each.exists() and each.samefile(path) for each in source.files):
            raise OptionError(f"{path} is the export's own input. Choose another folder.")
        present = path.read_bytes()
        if present != data and _line(name, present) not in listed:
            raise _in_the_way(path)


def _line(name: str, data: bytes) -> bytes:
    return f"{hashlib.sha256(data).hexdigest()}  {name}".encode()


def _in_the_way(path: Path) -> OptionError:
    return OptionError(
        f"The bundle would replace {path}, which no earlier bundle wrote, or which was edited "
        "since. Nothing was written. Move it away, or choose another folder."
    )
