"""JPEG, with the damage that libjpeg notices. Pillow and OpenCV fill it in with grey, and go on."""

from __future__ import annotations

import functools
import re
import struct
from contextlib import suppress
from types import ModuleType

import numpy as np

from deployrt.log import logger
from deployrt.media.memory import decoding

JPEG_START, JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"
JPEG_SUFFIXES = (".jpg", ".jpeg")

_LOST_DATA = re.compile("premature end of data|bad Huffman|instead of RST|Inconsistent progression")
_STRAY_BYTES = re.compile(r"(\d+) extraneous bytes")
_USUAL_STRAY_BYTES = 16  # Many webcams leave a few in sound frames.
_SEGMENT, _FRAME = struct.Struct(">HH"), struct.Struct(">BHHB")
_SCAN, _METADATA, _FRAMES = 0xFFDA, 0xFFE1, (0xFFC0, 0xFFC1, 0xFFC2)
_HARMLESS = {0xFFC4, 0xFFDB, 0xFFDD, 0xFFFE, *range(0xFFE0, 0xFFF0)}  # Tables and comments.
_PLAIN_PIXELS = 64_000_000  # Well within every limit.
_UPRIGHT_XMP = re.compile(rb'tiff:Orientation(="1"|>1</tiff:Orientation>)')
# By byte order: the orientation's tag, and its whole entry where that says upright.
_UPRIGHT = {
    b"II": (b"\x12\x01", b"\x12\x01\3\0\1\0\0\0\1\0"),
    b"MM": (b"\x01\x12", b"\x01\x12\0\3\0\0\0\1\0\1"),
}


def plain_jpeg(data: bytes | memoryview) -> np.ndarray | None:
    """The pixels of a sound JPEG that needs no turning, without the time that Pillow takes over a
    header while it holds the GIL. None for anything else, which the full way then looks into."""
    if (size := plain_size(data)) is None:
        return None
    if decoding.before:
        decoding.before(*size)
    return plain_pixels(data)


def plain_pixels(data: bytes | memoryview) -> np.ndarray | None:
    """Those of a file that has a ``plain_size``, or None if anything is amiss."""
    library = _simplejpeg()
    try:
        return None if library is None else library.decode_jpeg(data, "BGR", strict=True)
    except (ValueError, KeyError, MemoryError):
        return None


def plain_size(data: bytes | memoryview) -> tuple[int, int] | None:
    """The height and width, if the header is well formed and has nothing that may turn it."""
    if data[: len(JPEG_START)] != JPEG_START:
        return None
    place, size = len(JPEG_START) - 1, None
    with suppress(struct.error):
        while True:
            marker, length = _SEGMENT.unpack_from(data, place)
            end = place + 2 + length
            if marker == _SCAN:
                return size
            if marker in _FRAMES and size is None:
                bits, height, width, channels = _FRAME.unpack_from(data, place + 4)
                if bits != 8 or channels not in (1, 3) or not 0 < height * width <= _PLAIN_PIXELS:
                    return None
                size = height, width
            elif (
                marker not in _HARMLESS
                or length < 2
                or (marker == _METADATA and _may_turn(bytes(data[place + 4 : end])))
            ):
                return None
            place = end
    return None


def _may_turn(metadata: bytes) -> bool:
    """Whether EXIF or XMP may hold another orientation than upright."""
    if not metadata.startswith(b"Exif"):
        return b"tiff:Orientation" in _UPRIGHT_XMP.sub(b"", metadata)
    tag, upright = _UPRIGHT.get(metadata[6:8], (b"", b"?"))
    return metadata.count(tag) != metadata.count(upright)


def decode_jpeg(data: bytes, name: str) -> np.ndarray | None:
    """BGR pixels as stored, or None for a file that is unusual and is left to Pillow.

    Raises ``ValueError`` if part of the picture is lost.
    """
    library = _simplejpeg()
    if library is None:
        return None
    try:
        library.decode_jpeg_header(data, strict=True)
    except (ValueError, KeyError):  # A quirk of the header, or a rare kind of subsampling.
        return None
    try:
        return library.decode_jpeg(data, "BGR", strict=True)
    except ValueError as error:
        if _LOST_DATA.search(str(error)):
            raise
        stray = _STRAY_BYTES.search(str(error))
    if stray and int(stray[1]) > _USUAL_STRAY_BYTES and not _is_padded(data):
        logger.warning("%s may be damaged: %s bytes of its picture are left over", name, stray[1])
    return None


def warn_of_grey_end(pixels: np.ndarray, name: str) -> None:
    """All that shows of a cut once Pillow has decoded the file."""
    if (pixels[-1, -8:] == 128).all():
        logger.warning("%s ends in flat grey, as a JPEG does that is cut short", name)


def _is_padded(data: bytes) -> bool:
    """Some cameras fill a frame up to a block's size."""
    return data.rpartition(JPEG_END)[0].endswith(bytes(_USUAL_STRAY_BYTES))


@functools.cache
def _simplejpeg() -> ModuleType | None:
    try:
        import simplejpeg
    except ImportError:  # It has no wheel for the newest Python.
        return None
    return simplejpeg
