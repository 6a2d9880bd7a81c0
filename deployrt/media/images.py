"""Every accepted form of an image, as one: BGR uint8 [H, W, 3]."""

from __future__ import annotations

import inspect
import io
import os
import select
import stat
from contextlib import suppress
from typing import IO, Any

import numpy as np

from deployrt.errors import InputError
from deployrt.media.addresses import without_password
from deployrt.media.arrays import from_array
from deployrt.media.decoding import decode, from_pillow
from deployrt.media.jpeg import JPEG_SUFFIXES, plain_jpeg
from deployrt.media.pixel_limit import MAX_PIXELS, MAX_SIDE, check_limits
from deployrt.ops.files import small_files

__all__ = ["MAX_PIXELS", "MAX_SIDE", "to_bgr"]

PIPE_WAIT_SECONDS = 2.0  # For a writer to open a named pipe. It may then take as long as it likes.

_SMALL_FILE = 1 << 20  # A larger photo takes so long to decode that reading it does not count.
_FORMS = "a BGR array, a file's path or bytes, an open binary file, or a PIL image"


def to_bgr(image: Any) -> np.ndarray:
    """BGR uint8 [H, W, 3] from an array, a path, encoded bytes, an open file or a PIL image.

    An array that is already right is returned as it is. The input is never modified.
    """
    if isinstance(image, np.ndarray):
        return from_array(np.asarray(image), "The image")
    if image is None:
        raise InputError(
            "The image is None. cv2.imread and VideoCapture.read give None when they fail: "
            "check the path or the stream, or pass the path itself."
        )
    if isinstance(image, str | os.PathLike):
        return _from_path(os.fsdecode(image))
    if isinstance(image, bytes | bytearray | memoryview):
        return _from_bytes(bytes(image), "The image data")
    if isinstance(image, io.BufferedIOBase | io.RawIOBase):
        return decode(image, "The image file")  # type: ignore[arg-type]
    return _from_object(image)


def _from_object(image: Any) -> np.ndarray:
    from PIL import Image

    if isinstance(image, Image.Image):
        return from_pillow(image, str(getattr(image, "filename", "") or "The PIL image"))
    kind = type(image).__name__
    if hasattr(image, "__array__"):
        try:
            array = np.asarray(image)
        except Exception as error:  # Each array library has its own way to refuse.
            raise InputError(f"The {kind} cannot be read as an array: {error}") from error
        return from_array(array, "The image")
    if callable(getattr(image, "read", None)):
        return decode(io.BytesIO(_content(image)), "The image file")
    advice = " For several images use batch_predict." if isinstance(image, list | tuple) else ""
    raise InputError(f"An image must be {_FORMS}, not {kind}.{advice}")


def _content(file: Any) -> bytes:
    """All of an upload, or of anything else that reads like a binary file."""
    kind = type(file).__name__
    if inspect.iscoroutinefunction(file.read):
        raise InputError(f"The {kind} must be awaited. Pass its .file, or await its read().")
    with suppress(AttributeError, OSError, ValueError):  # A stream is read from where it stands.
        file.seek(0)
    try:
        content = "" if isinstance(file, io.TextIOBase) else file.read()
    except UnicodeDecodeError:
        content = ""
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"The {kind} cannot be read: {error}") from error
    if isinstance(content, str):
        raise InputError(f'The {kind} is open as text. Open it with "rb".')
    if not isinstance(content, bytes | bytearray | memoryview):
        raise InputError(f"An image must be {_FORMS}, not {kind}.")
    return bytes(content)


def _from_bytes(data: bytes | memoryview, name: str) -> np.ndarray:
    if (pixels := plain_jpeg(data)) is None:
        return decode(io.BytesIO(data), name)
    check_limits(pixels.shape[0], pixels.shape[1], name)  # The user may have lowered them.
    return pixels


def _from_path(path: str) -> np.ndarray:
    name = without_password(path) if ":/" in path else path
    name = name if len(name) <= 500 else f"{name[:60]}..."
    try:
        if path.lower().endswith(JPEG_SUFFIXES) and (data := small_files([path], _SMALL_FILE)[0]):
            return _from_bytes(data, name)
        with open(path, "rb", opener=_open_at_once) as file:
            if stat.S_ISFIFO(os.fstat(file.fileno()).st_mode):
                _wait_for_writer(file, name)
            return decode(file, name)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        advice = " Download it first: URLs are not fetched." if "://" in path else ""
        raise InputError(f"Cannot read the image {name}: {reason}.{advice}") from (
            error if name == path else None  # Its text quotes the path.
        )


def _open_at_once(path: str, flags: int) -> int:
    """A plain open of a named pipe waits for a writer, for ever."""
    if not hasattr(os, "O_NONBLOCK"):
        return os.open(path, flags)
    descriptor = os.open(path, flags | os.O_NONBLOCK)
    os.set_blocking(descriptor, True)
    return descriptor


def _wait_for_writer(pipe: IO[bytes], name: str) -> None:
    if hasattr(select, "poll"):
        waiting = select.poll()
        waiting.register(pipe, select.POLLIN)
        waiting.poll(PIPE_WAIT_SECONDS * 1000)
    if not pipe.peek(1):  # type: ignore[attr-defined]
        raise InputError(f"{name} is a pipe, and nothing is writing to it.")
