"""Images as FastDeploy's clients send them."""

from __future__ import annotations

import base64
from typing import Any

import cv2
import numpy as np

from deployrt.errors import InputError
from deployrt.media.images import to_bgr

__all__ = ["base64_to_cv2", "cv2_to_base64"]


def cv2_to_base64(image: Any) -> str:
    """A BGR image as a JPEG in base64."""
    pixels = to_bgr(image)
    encoded, jpeg = cv2.imencode(".jpg", pixels)
    if not encoded:
        raise InputError(f"An image of shape {pixels.shape} does not fit in a JPEG")
    return base64.b64encode(jpeg.tobytes()).decode()


def base64_to_cv2(b64str: str) -> np.ndarray:
    """An image file in base64 as a BGR image."""
    return to_bgr(base64_to_bytes(b64str))


def base64_to_bytes(text: str) -> bytes:
    if isinstance(text, str) and text[:5].lower() == "data:":  # As a browser writes a file.
        kind, _, text = text.partition(",")
        if not kind.lower().endswith(";base64"):
            raise InputError("A data: URL must hold the image in base64: data:image/png;base64,...")
    try:
        return base64.b64decode(text)
    except (TypeError, ValueError) as error:
        raise InputError(f"The image is not base64 text: {error}") from error


def image_in(data: Any) -> bytes:
    """The image file in the ``data`` of a request."""
    if not isinstance(data, dict) or "image" not in data:
        raise InputError('data must be {"image": "the image file in base64"}')
    return base64_to_bytes(data["image"])
