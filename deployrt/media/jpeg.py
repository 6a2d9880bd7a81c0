"""JPEG, with the damage that libjpeg notices. Pillow and OpenCV fill it in with grey, and go on."""

from __future__ import annotations

import functools
import re
from types import ModuleType

import numpy as np

from deployrt.log import logger

_LOST_DATA = re.compile("premature end of data|bad Huffman|instead of RST|Inconsistent progression")
_STRAY_BYTES = re.compile(r"(\d+) extraneous bytes")
_USUAL_STRAY_BYTES = 16  # Many webcams leave a few in sound frames.
_END_MARKER = b"\xff\xd9"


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
    return data.rpartition(_END_MARKER)[0].endswith(bytes(_USUAL_STRAY_BYTES))


@functools.cache
def _simplejpeg() -> ModuleType | None:
    try:
        import simplejpeg
    except ImportError:  # It has no wheel for the newest Python.
        return None
    return simplejpeg
