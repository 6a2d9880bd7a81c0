"""The weight files that an ONNX model keeps beside itself."""

from __future__ import annotations

import os
import re
from pathlib import Path

from deployrt.errors import ModelError

# How protobuf spells the pair {key: "location", value: ...}, up to the value's one or two length
# bytes. Searching for it spares a warm start the import of onnx and the parse.
_LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?)([\x00-\x7f])")
_LONGEST_ENTRY = 13 + (1 << 14)
_BLOCK_BYTES = 1 << 20


def find_external_files(model: Path) -> list[Path]:
    """The files that ``model`` refers to and may read. Loading reports any others."""
    locations, data = set(), b""
    try:
        # Read, not mapped: a mapped file that someone overwrites kills the process.
        with model.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                data = data[-_LONGEST_ENTRY:] + block
                for match in _LOCATION.finditer(data):
                    if (end := match.end() + _length(match)) <= len(data):
                        locations.add(data[match.end() : end])
    except OSError as error:
        raise ModelError(f"Cannot read {model}: {error.strerror}") from error
    files = []
    for location in sorted(locations):
        try:
            files.append(locate(model, os.fsdecode(location)))
        except ModelError:
            continue
    return files


def locate(model: Path, location: str) -> Path:
    """Resolve a reference to external data, which must be a file in the model's folder."""
    # The second folder serves stores, such as Hugging Face's, that link every file to a blob.
    folders = (model.parent.resolve(), model.resolve().parent)
    try:
        path = (model.parent / location).resolve()
        if not any(path.is_relative_to(folder) for folder in folders):
            raise ModelError(
                f"{model} asks for weights from {location!r}, which is outside its folder. "
                "External data must lie beside the model or below it."
            )
        if path.is_file():
            return path
    except (OSError, ValueError, RuntimeError) as error:  # Too long, a NUL, or a loop of links.
        raise ModelError(f"{model} asks for weights from {location[:200]!r}: {error}") from error
    raise ModelError(f"{model} needs the weights file {location!r}. Copy it beside the model.")


def _length(match: re.Match[bytes]) -> int:
    low, high = match.groups()
    return low[0] & 0x7F | high[0] << 7 if low else high[0]
