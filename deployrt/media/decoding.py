"""Image files and PIL images, as upright BGR pixels."""

from __future__ import annotations

import functools
from contextlib import suppress
from itertools import count
from typing import IO, TYPE_CHECKING, Any

import cv2
import numpy as np

from deployrt.errors import InputError, OptionError
from deployrt.log import logger
from deployrt.media.arrays import check_size, from_array
from deployrt.media.jpeg import decode_jpeg, warn_of_grey_end
from deployrt.media.memory import OutOfMemory, decoding, is_out_of_memory
from deployrt.media.pixel_limit import in_place_of_pillows

if TYPE_CHECKING:
    from PIL import Image

# Pillow knows more, but some of those run other programs or match almost any bytes.
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM", "JPEG2000", "AVIF", "HEIF")
_JPEG_FORMATS = ("JPEG", "MPO")  # A phone's photo is an MPO if it holds a preview or a depth map.
_ORIENTATION_TAG, _SUBFILE_TAG, _BITS_TAG = 0x0112, 254, 258
_PREVIEW_OR_MASK = 0b101
# By EXIF orientation: whether to swap rows with columns, and then cv2.flip's code.
_TURNS = {
    2: (False, 1),
    3: (False, -1),
    4: (False, 0),
    5: (True, None),
    6: (True, 1),
    7: (True, -1),
    8: (True, 0),
}


def decode(file: IO[bytes], name: str) -> np.ndarray:
    """The first picture in a file, with a warning if there are more."""
    with in_place_of_pillows(name), open_picture(file, name) as picture:
        has_more = _has_more_pages(picture)
        pixels = from_pillow(picture, name)
    if has_more:
        logger.warning("%s has several pages or frames, and only the first is used", name)
    return pixels


def open_picture(file: IO[bytes], name: str) -> Image.Image:
    """Read the header only."""
    from PIL import Image, UnidentifiedImageError

    try:
        return Image.open(file, formats=[one for one in _FORMATS if one in _readers()])
    except UnidentifiedImageError:
        if file.seekable() and file.seek(0, 2) == 0:
            raise InputError(f"{name} is empty (0 bytes).") from None
        raise InputError(
            f"{name} is not an image, or its header is damaged. "
            "JPEG, PNG, WebP, BMP, TIFF, GIF, PNM and JPEG 2000 can be read."
        ) from None
    except (InputError, OptionError):
        raise
    except Exception as error:
        raise _undecodable(name, error) from error


def from_pillow(picture: Image.Image, name: str) -> np.ndarray:
    check_size(picture.height, picture.width, name)  # Known from the header, before decoding.
    if decoding.before:
        decoding.before(picture.height, picture.width)
    try:
        pixels = None
        if picture.format in _JPEG_FORMATS and picture.mode != "CMYK" and _is_unread(picture):
            pixels = decode_jpeg(_file_content(picture), name)
        with in_place_of_pillows(name):
            return _upright(_by_pillow(picture, name) if pixels is None else pixels, picture)
    except InputError:
        raise
    except Exception as error:  # Decoders raise all sorts on bad data.
        raise _undecodable(name, error) from error


@functools.cache
def _readers() -> dict[str, Any]:
    from PIL import Image

    Image.init()
    return Image.OPEN  # Live: a plugin registered later, such as HEIF's, shows up in it.


def _is_unread(picture: Any) -> bool:
    """Whether the picture is still its file's first, which nobody has decoded, edited or scaled."""
    waiting = getattr(picture, "tile", None) and getattr(picture, "fp", None)
    return bool(waiting) and picture.tell() == 0 and not picture.decoderconfig


def _file_content(picture: Any) -> bytes:
    picture.fp.seek(0)
    return picture.fp.read()


def _by_pillow(picture: Image.Image, name: str) -> np.ndarray:
    deep_file = _file_content(picture) if _may_be_deep_colour(picture) else None
    picture.load()
    mode, is_jpeg = picture.mode, picture.format in _JPEG_FORMATS
    if mode in ("P", "PA", "RGBa"):
        picture = picture.convert("RGBA")
    elif mode not in ("RGB", "RGBA", "L", "F") and not mode.startswith("I"):
        picture = picture.convert("RGB")
    pixels = np.asarray(picture)
    if is_jpeg:
        warn_of_grey_end(pixels, name)
    if pixels.ndim == 2:
        if mode == "I" and pixels.min() >= 0 and 255 < pixels.max() <= 65535:
            pixels = pixels.astype(np.uint16)  # Pillow widens some 16-bit files to 32.
        return from_array(pixels, name)
    pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    if deep_file and pixels.max() <= 16:
        # Pillow gave the high bytes. The low ones tell a dark scene from data of fewer bits.
        levels = cv2.imdecode(np.frombuffer(deep_file, np.uint8), cv2.IMREAD_UNCHANGED)
        if levels is not None:
            from_array(levels, name)
    return pixels


def _may_be_deep_colour(picture: Any) -> bool:
    """Whether the file may have 16 bits a channel, which Pillow's modes for colour cannot hold."""
    if picture.mode not in ("RGB", "RGBA") or not _is_unread(picture):
        return False
    if picture.format == "TIFF":
        return 16 in picture.tag_v2.get(_BITS_TAG, ())
    arguments = picture.tile[0][3]
    if picture.format == "PPM":
        return arguments[-1] == 65535  # It scales any other range by the header.
    return picture.format == "JPEG2000" or (picture.format == "PNG" and ";16" in arguments)


def _upright(pixels: np.ndarray, picture: Image.Image) -> np.ndarray:
    swap, flip = False, None
    with suppress(Exception):  # Viewers, too, show a photo with damaged EXIF as it is stored.
        swap, flip = _TURNS[picture.getexif()[_ORIENTATION_TAG]]
    pixels = cv2.transpose(pixels) if swap else pixels
    return pixels if flip is None else cv2.flip(pixels, flip)


def _has_more_pages(picture: Any) -> bool:
    if picture.format in _JPEG_FORMATS:
        return False
    with suppress(Exception):  # There is no next page, or none that can be read.
        if picture.format != "TIFF" or not picture.is_animated:
            return getattr(picture, "is_animated", False)
        try:
            for page in count(1):
                picture.seek(page)
                if not picture.tag_v2.get(_SUBFILE_TAG, 0) & _PREVIEW_OR_MASK:
                    return True
        finally:
            picture.seek(0)
    return False


def _undecodable(name: str, error: Exception) -> InputError:
    if is_out_of_memory(error):
        return OutOfMemory.of(name)
    return InputError(f"{name} cannot be decoded: {error}. It may be cut short or damaged.")
