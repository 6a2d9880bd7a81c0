"""Writing a drawing to the file that a program names."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from deployrt.errors import OptionError


def check_suffix(path: Path) -> None:
    if not cv2.haveImageWriter(f"picture{path.suffix}"):
        raise OptionError(f"{path} needs the suffix of an image format, such as .jpg or .png")


def write_picture(path: Path, pixels: np.ndarray) -> Path:
    """In the format that the name ends in. Missing folders are made."""
    check_suffix(path)
    encoded, content = cv2.imencode(path.suffix, pixels)
    if not encoded:
        raise OptionError(
            f"A picture of {pixels.shape[1]}x{len(pixels)} does not fit {path.suffix}"
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.data)
    return path
