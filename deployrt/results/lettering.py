"""Text as a picture, in any script that a font on this machine has."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING

import cv2
import numpy as np

from deployrt.log import warn_once

if TYPE_CHECKING:
    from PIL.ImageFont import FreeTypeFont

FONT_VARIABLE = "DEPLOYRT_FONT"

_OPENCV_FONT = cv2.FONT_HERSHEY_SIMPLEX
_PIXELS_PER_SCALE = 28  # The size of a TrueType font that matches OpenCV's at scale 1.
_NO_SUCH_CHARACTER = "\U0010fffd"
# Pillow finds these by name in the usual folders of Linux, Windows and macOS.
_SYSTEM_FONTS = (
    "DejaVuSans.ttf",
    "NotoSansCJK-Regular.ttc",
    "wqy-microhei.ttc",
    "wqy-zenhei.ttc",
    "DroidSansFallbackFull.ttf",
    "arial.ttf",
    "msyh.ttc",
    "malgun.ttf",
    "Arial Unicode.ttf",
    "Hiragino Sans GB.ttc",
)


def can_draw(text: str) -> bool:
    """Whether every character will be legible. OpenCV's own font is trusted with ASCII only."""
    return text.isascii() or _font_for(text, os.environ.get(FONT_VARIABLE, "")) is not None


def render(text: str, scale: float, thickness: int) -> np.ndarray:
    """uint8 [H, W]: how much ink each pixel gets. ``scale`` is OpenCV's font scale."""
    font = None if text.isascii() else _font_for(text, os.environ.get(FONT_VARIABLE, ""))
    if font is not None:
        return _render_with(font.font_variant(size=max(round(scale * _PIXELS_PER_SCALE), 1)), text)
    (width, height), _ = cv2.getTextSize(text, _OPENCV_FONT, scale, thickness)
    margin = max(height // 6, 1)
    ink = np.zeros((height + 3 * margin, width + 2 * margin), np.uint8)
    origin = margin, height + margin // 2
    cv2.putText(ink, text, origin, _OPENCV_FONT, scale, (255,), thickness, cv2.LINE_AA)
    return ink


def _render_with(font: FreeTypeFont, text: str) -> np.ndarray:
    from PIL import Image, ImageDraw

    ascent, descent = font.getmetrics()
    margin = max(ascent // 6, 1)
    ink = Image.new("L", (round(font.getlength(text)) + 2 * margin, ascent + descent))
    ImageDraw.Draw(ink).text((margin, 0), text, fill=255, font=font)
    return np.asarray(ink)


def _font_for(text: str, chosen: str) -> FreeTypeFont | None:
    characters = set(text) - {" "}
    for name in filter(None, (chosen, *_SYSTEM_FONTS)):
        font = _load(name)
        if font is None and name == chosen:
            warn_once(f"{FONT_VARIABLE} is {chosen!r}, which cannot be loaded as a font.")
        if font is not None and all(_has(font, character) for character in characters):
            return font
    return None


@functools.cache
def _load(name: str) -> FreeTypeFont | None:
    from PIL import ImageFont

    try:
        return ImageFont.truetype(name, _PIXELS_PER_SCALE)
    except (OSError, ImportError):
        return None


@functools.lru_cache(maxsize=16_384)
def _has(font: FreeTypeFont, character: str) -> bool:
    # A font draws the same placeholder for every character that it lacks.
    return not np.array_equal(_render_with(font, character), _render_with(font, _NO_SUCH_CHARACTER))
