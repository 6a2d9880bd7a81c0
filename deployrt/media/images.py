"""Every accepted form of an image, as one: BGR uint8 [H, W, 3]."""

from __future__ import annotations

import functools
import io
import os
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any

import cv2
import numpy as np

from deployrt.errors import InputError
from deployrt.log import warn_once

if TYPE_CHECKING:
    from PIL import Image

MAX_PIXELS = 175_000_000  # Just under the size at which Pillow refuses a file.
MAX_SIDE = 1_000_000

# Pillow knows more, but some of those run other programs or match almost any bytes.
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM", "JPEG2000", "AVIF", "HEIF")
_ORIENTATION_TAG = 0x0112
_FORMS = "a BGR array, a file's path or bytes, or a PIL image"


def to_bgr(image: Any) -> np.ndarray:
    """BGR uint8 [H, W, 3] from an array, a path, encoded bytes, an open file or a PIL image.

    An array that is already right is returned as it is. The input is never modified.
    """
    if isinstance(image, np.ndarray):
        return _from_array(np.asarray(image), "The image")
    if image is None:
        raise InputError(
            "The image is None. cv2.imread and VideoCapture.read give None when they fail: "
            "check the path or the stream, or pass the path itself."
        )
    if isinstance(image, str | os.PathLike):
        return _from_path(os.fsdecode(image))
    if isinstance(image, bytes | bytearray | memoryview):
        return _decode(io.BytesIO(bytes(image)), "The image data")
    if isinstance(image, io.BufferedIOBase | io.RawIOBase):
        return _decode(image, "The image file")  # type: ignore[arg-type]
    return _from_object(image)


def encoded_size(data: bytes) -> tuple[int, int]:
    """The height and width that an encoded image's header gives, before any EXIF rotation."""
    with _open(io.BytesIO(data), "The image data") as picture:
        _check_size(picture.height, picture.width, "The image data")
        return picture.height, picture.width


def _from_object(image: Any) -> np.ndarray:
    from PIL import Image

    if isinstance(image, Image.Image):
        return _from_pillow(image, str(getattr(image, "filename", "") or "The PIL image"))
    kind = type(image).__name__
    if hasattr(image, "__array__"):
        try:
            array = np.asarray(image)
        except Exception as error:  # Each array library has its own way to refuse.
            raise InputError(f"The {kind} cannot be read as an array: {error}") from error
        return _from_array(array, "The image")
    advice = " For several images use batch_predict." if isinstance(image, list | tuple) else ""
    raise InputError(f"An image must be {_FORMS}, not {kind}.{advice}")


def _from_path(path: str) -> np.ndarray:
    name = path if len(path) <= 500 else f"{path[:60]}..."
    try:
        with open(path, "rb") as file:
            return _decode(file, name)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        advice = " Download it first: URLs are not fetched." if "://" in path else ""
        raise InputError(f"Cannot read the image {name}: {reason}.{advice}") from error


def _decode(file: IO[bytes], name: str) -> np.ndarray:
    with _open(file, name) as picture:
        return _from_pillow(picture, name)


def _open(file: IO[bytes], name: str) -> Image.Image:
    from PIL import Image, UnidentifiedImageError

    try:
        return Image.open(file, formats=[one for one in _FORMATS if one in _readers()])
    except UnidentifiedImageError:
        if file.seekable() and file.seek(0, os.SEEK_END) == 0:
            raise InputError(f"{name} is empty (0 bytes).") from None
        raise InputError(
            f"{name} is not an image, or its header is damaged. "
            "JPEG, PNG, WebP, BMP, TIFF, GIF, PNM and JPEG 2000 can be read."
        ) from None
    except Image.DecompressionBombError as error:
        raise InputError(f"{name} is too large. Scale it down or cut it up. {error}") from None
    except Exception as error:
        raise _damaged(name, error) from error


@functools.cache
def _readers() -> dict[str, Any]:
    from PIL import Image

    Image.init()
    return Image.OPEN  # Live: a plugin registered later, such as HEIF's, shows up in it.


def _from_pillow(picture: Image.Image, name: str) -> np.ndarray:
    _check_size(picture.height, picture.width, name)  # Known from the header, before decoding.
    try:
        picture.load()
        picture = _upright(picture)
        if picture.mode in ("P", "PA", "RGBa"):
            picture = picture.convert("RGBA")
        elif picture.mode not in ("RGB", "RGBA", "L", "F") and not picture.mode.startswith("I"):
            picture = picture.convert("RGB")
        pixels = np.asarray(picture)
    except MemoryError:
        raise
    except Exception as error:  # Decoders raise all sorts on bad data.
        raise _damaged(name, error) from error
    if pixels.ndim == 3:
        return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    if picture.mode == "I" and pixels.min() >= 0 and 255 < pixels.max() <= 65535:
        pixels = pixels.astype(np.uint16)  # Pillow widens some 16-bit files to 32.
    return _from_array(pixels, name)


def _upright(picture: Image.Image) -> Image.Image:
    # ImageOps.exif_transpose copies every image, and fails on EXIF blocks it can't write back.
    from PIL.Image import Transpose

    turns = {
        2: Transpose.FLIP_LEFT_RIGHT,
        3: Transpose.ROTATE_180,
        4: Transpose.FLIP_TOP_BOTTOM,
        5: Transpose.TRANSPOSE,
        6: Transpose.ROTATE_270,
        7: Transpose.TRANSVERSE,
        8: Transpose.ROTATE_90,
    }
    turn = None
    with suppress(Exception):  # Viewers, too, show a photo with damaged EXIF as it is stored.
        turn = turns.get(picture.getexif().get(_ORIENTATION_TAG, 1))
    return picture if turn is None else picture.transpose(turn)


def _damaged(name: str, error: Exception) -> InputError:
    return InputError(f"{name} cannot be decoded: {error}. It may be cut short or damaged.")


def _from_array(array: np.ndarray, name: str) -> np.ndarray:
    if array.size == 0:
        raise InputError(f"{name} is empty: its shape is {array.shape}. Check any crop's bounds.")
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] > 4:
        raise InputError(
            f"{name} must have the shape [H, W] or [H, W, C] with up to 4 channels, not "
            f"{array.shape}.{_shape_advice(array.shape)}"
        )
    height, width, channels = array.shape
    _check_size(height, width, name)
    if channels != 3:
        array = array[..., : 3 if channels == 4 else 1]  # Alpha is dropped, as by cv2.imread.
    if array.dtype != np.uint8:
        array = _to_uint8(array, name)
    return array if channels >= 3 else cv2.cvtColor(array, cv2.COLOR_GRAY2BGR)


def _shape_advice(shape: tuple[int, ...]) -> str:
    if len(shape) == 1:
        return " If it holds an encoded file, pass image.tobytes()."
    if len(shape) == 3 and shape[0] in (1, 3, 4):
        return " If its channels come first, pass image.transpose(1, 2, 0)."
    return " For several images use batch_predict." if len(shape) == 4 else ""


def _check_size(height: int, width: int, name: str) -> None:
    if height < 1 or width < 1:
        raise InputError(f"{name} is empty: it is {width} x {height} pixels.")
    if height * width > MAX_PIXELS or height > MAX_SIDE or width > MAX_SIDE:
        raise InputError(
            f"{name} is too large: {width} x {height} pixels, where the limits are {MAX_PIXELS:,} "
            f"in all and {MAX_SIDE:,} a side. Scale it down or cut it up."
        )


def _to_uint8(array: np.ndarray, name: str) -> np.ndarray:
    if array.dtype.kind not in "uif":
        raise InputError(f"{name} has the type {array.dtype}. Convert it to uint8, 0 to 255.")
    low, high = array.min(), array.max()
    if array.dtype.kind == "u" and array.itemsize == 2:
        if 0 < high <= 255:
            raise InputError(
                f"{name} is 16-bit, but its largest value is {high}, so it would be black. If "
                "the values are 8-bit levels, convert it with astype(numpy.uint8)."
            )
        if 0 < high < 4096:
            warn_once(
                "A 16-bit image is nearly black. 16-bit images are read as 0 to 65535: scale "
                "10-bit and 12-bit data to that range first."
            )
        return (array >> 8).astype(np.uint8)
    # Only whole numbers beyond 1 are surely levels. Others may be 0..1, or already normalised.
    if low >= 0 and high <= 255 and high != 1:
        levels = array.astype(np.uint8)
        if array.dtype.kind != "f" or np.array_equal(levels, array):
            return levels
    raise InputError(
        f"{name} is {array.dtype} with values from {low:g} to {high:g}, so its range is unclear. "
        "Convert it to uint8, 0 to 255; from 0 to 1 that is (image * 255).round().astype('uint8')."
    )
