"""The mark that tells deployrt's annotated copies from a user's files, wherever they lie."""

from __future__ import annotations

import re
import struct
import zlib
from pathlib import Path

from deployrt.extras import require
from deployrt.media.video import open_container

MARK = "deployrt annotated copy, version 1"

_ANY_VERSION = MARK.partition(",")[0]
_COPY_NAME = re.compile(r"(.*)_annotated(_\d+)?(\.incomplete(-\d+)?)?", re.DOTALL)
_PNG_HEADER_BYTES = 33


def marked(content: bytes, suffix: str) -> bytes:
    """A PNG or a JPEG from OpenCV, with the mark as a comment after its first block."""
    if suffix == ".png":
        chunk = b"tEXtComment\0" + MARK.encode()
        block = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        place = _PNG_HEADER_BYTES
    else:
        block = b"\xff\xfe" + struct.pack(">H", len(MARK) + 2) + MARK.encode()
        place = 4 + int.from_bytes(content[4:6], "big")
    return content[:place] + block + content[place:]


def original_stem(path: Path) -> str | None:
    """For a file that is named like a copy, the name of what it would be a copy of."""
    match = _COPY_NAME.fullmatch(path.stem)
    return match[1] if match else None


def is_marked(path: Path) -> bool:
    """Only a file that is named like a copy is opened."""
    if original_stem(path) is None or not path.is_file():
        return False
    if path.suffix == ".mp4":
        try:
            with open_container(path) as video:
                return video.metadata.get("comment", "").startswith(_ANY_VERSION)
        except require("av", None).FFmpegError:
            return False
    try:
        with path.open("rb") as file:
            return _ANY_VERSION.encode() in file.read(128)
    except OSError:
        return False
