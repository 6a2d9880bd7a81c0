"""The mark that tells deployrt's annotated copies from a user's files, wherever they lie."""

from __future__ import annotations

import hashlib
import os
import re
import struct
import zlib
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from deployrt.extras import require
from deployrt.media.video import open_container

MARK = "deployrt annotated copy, version 2"
RECORD_NAME = ".deployrt-sources.json"  # In a folder of labels or crops.

_ANY_VERSION = MARK.partition(",")[0]
_MARK = re.compile(f"{_ANY_VERSION}(?:, version \\d+, of ([0-9a-f]{{16}}))?")
_COPY_NAME = re.compile(r"(.*)_annotated(_\d+)?(\.incomplete(-\d+)?)?", re.DOTALL)
_PNG_HEADER_BYTES = 33


def digest_of(source: str | Path, resolve: Callable[[str], str] = os.path.realpath) -> str:
    """Stands for a source in its copy, which may be shared and so must not show the path."""
    folder, name = os.path.split(source)
    return hashlib.sha256(os.fsencode(os.path.join(resolve(folder), name))).hexdigest()[:16]


def mark_for(source: str | Path) -> str:
    return marks_for([str(source)])[str(source)]


def marks_for(sources: Iterable[str]) -> dict[str, str]:
    """Each folder is resolved once, since that takes a system call for every part of its path."""
    resolve = cache(os.path.realpath)
    return {source: f"{MARK}, of {digest_of(source, resolve)}" for source in sources}


def marked(content: bytes | memoryview, suffix: str, mark: str = MARK) -> bytes:
    """A PNG or a JPEG from OpenCV, with the mark as a comment after its first block."""
    if suffix == ".png":
        chunk = b"tEXtComment\0" + mark.encode()
        block = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        place = _PNG_HEADER_BYTES
    else:
        block = b"\xff\xfe" + struct.pack(">H", len(mark) + 2) + mark.encode()
        place = 4 + int.from_bytes(content[4:6], "big")
    return b"".join([content[:place], block, content[place:]])


def original_stem(path: Path) -> str | None:
    """For a file that is named like a copy, the name of what it would be a copy of."""
    match = _COPY_NAME.fullmatch(path.stem)
    return match[1] if match else None


def is_marked(path: Path) -> bool:
    return _MARK.search(_comment(path)) is not None


def source_digest(copy: Path) -> str | None:
    """None where the file has no mark, or one of version 1, which named no source."""
    match = _MARK.search(_comment(copy))
    return match[1] if match else None


def _comment(path: Path) -> str:
    """Text that holds the mark, if there is one. Only a file that is named like a copy is read."""
    if original_stem(path) is None or not path.is_file():
        return ""
    if path.suffix == ".mp4":
        try:
            with open_container(path) as video:
                return video.metadata.get("comment", "")
        except require("av", None).FFmpegError:
            return ""
    try:
        with path.open("rb") as file:
            return file.read(128).decode("latin-1")
    except OSError:
        return ""
