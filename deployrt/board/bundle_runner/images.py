"""An array or a file's path, as BGR uint8 [H, W, 3]."""

import os
from typing import Any

import cv2
import numpy as np

from .errors import BundleError

_JPEG_START, _JPEG_SCAN, _JPEG_END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"


def to_bgr(image: Any) -> np.ndarray:
    if isinstance(image, (str, os.PathLike)):
        return _read(image)
    if not isinstance(image, np.ndarray):
        advice = " cv2.imread gives None when it fails: check the path." if image is None else ""
        raise BundleError(f"An image is a BGR array or a path, not {type(image).__name__}.{advice}")
    if image.dtype != np.uint8 or not image.size or image.shape[2:] not in ((), (1,), (3,), (4,)):
        raise BundleError(f"An image is uint8 [H, W, 3], not {image.dtype} {image.shape}")
    if image.ndim < 2:
        raise BundleError("The image is a flat array. If it holds a file, use cv2.imdecode first.")
    if image.shape[2:] in ((), (1,)):
        return cv2.cvtColor(np.ascontiguousarray(image), cv2.COLOR_GRAY2BGR)
    return np.ascontiguousarray(image[..., :3])


def _read(path: Any) -> np.ndarray:
    try:
        with open(path, "rb") as file:
            data = file.read()
        if data.startswith(_JPEG_START) and not _is_whole_jpeg(data):
            raise BundleError(f"{path} is cut short")  # OpenCV would paint the rest grey.
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR) if data else None
    except OSError as error:
        raise BundleError(f"Cannot read the image {path}: {error.strerror}") from error
    except cv2.error as error:
        raise BundleError(f"Cannot decode the image {path}: {error}") from error
    if pixels is None:
        raise BundleError(f"{path} is not an image, or is damaged")
    return pixels


def _is_whole_jpeg(data: bytes) -> bool:
    at = len(_JPEG_START)
    # Step over the headers, since a thumbnail in them has an end marker of its own.
    while data[at : at + 1] == b"\xff" and data[at : at + 2] != _JPEG_SCAN:
        is_filler = data[at + 1 : at + 2] == b"\xff"
        at += 1 if is_filler else 2 + int.from_bytes(data[at + 2 : at + 4], "big")
    return data.find(_JPEG_END, at) >= 0
