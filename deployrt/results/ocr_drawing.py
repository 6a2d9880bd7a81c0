"""Drawing lines of text: what was read goes where the line is, at its slant."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from deployrt.errors import InputError
from deployrt.log import warn_once
from deployrt.results import lettering
from deployrt.results.drawing import Pen, canvas_of
from deployrt.results.ocr import OCRResult

_OUTLINE, _FASTDEPLOYS_OUTLINE = (60, 160, 0), (0, 255, 0)
_PAPER, _INK = (215, 250, 255), (130, 40, 0)
_SHADES = np.linspace(_PAPER, _INK, 256).round().astype(np.uint8)
_SCALE_PER_PIXEL, _SCALES = 1 / 30, (0.4, 3.0)  # Of OpenCV's font, by the line's height.
_STANDING = 1.5  # A box this much higher than wide was read from top to bottom.


def vis_ppocr(im_data: Any, det_result: OCRResult) -> np.ndarray:
    """A BGR copy of the image with each line outlined. ``result.plot`` also shows the text."""
    if not isinstance(det_result, OCRResult):
        raise InputError(f"Expected one OCRResult to draw, not {type(det_result).__name__}")
    canvas = canvas_of(im_data)
    cv2.polylines(canvas, list(det_result.corners), True, _FASTDEPLOYS_OUTLINE, 2)
    return canvas


def draw_lines(canvas: np.ndarray, corners: np.ndarray, texts: Sequence[str]) -> None:
    """With no ``corners``, a text is that of the whole image."""
    if texts and not len(corners):
        bottom, right = np.subtract(canvas.shape[:2], 1)
        corners = np.array([[[0, 0], [right, 0], [right, bottom], [0, bottom]]], np.int32)
    for quad, text in zip(corners, texts, strict=False):
        if legible := _legible(text):
            _write(canvas, quad, legible)
    cv2.polylines(canvas, list(corners), True, _OUTLINE, max(Pen.suiting(canvas).line_size // 2, 1))


def _legible(text: str) -> str:
    text = "".join(one if one.isprintable() else " " for one in text).strip()
    if lettering.can_draw(text):
        return text
    warn_once(
        "No font here can draw some of the text, so those lines are only outlined. Install a font "
        f"that has it, such as Noto Sans CJK, or set {lettering.FONT_VARIABLE} to a font file."
    )
    return ""


def _write(canvas: np.ndarray, quad: np.ndarray, text: str) -> None:
    left, top = quad.min(axis=0).clip(0)
    right, bottom = quad.max(axis=0).clip(-1) + 1
    area = canvas[top:bottom, left:right]
    across, down = (np.linalg.norm(quad[0] - quad[corner]) for corner in (1, 3))
    if down >= _STANDING * across:
        quad, across, down = np.roll(quad, -1, axis=0), down, across
    if not area.size or min(across, down) < 1:
        return
    scale = float(np.clip(down * _SCALE_PER_PIXEL, *_SCALES))
    ink = lettering.render(text, scale, max(round(scale * 1.5), 1))
    height = min(round(down), len(area) + area.shape[1])
    width = min(round(across), len(area) + area.shape[1])
    # Letters keep their shape where there is room, and are narrowed where there is not.
    used = max(min(round(ink.shape[1] * height / len(ink)), width), 1)
    sheet = np.zeros((height, width), np.uint8)
    sheet[:, :used] = cv2.resize(ink, (used, height), interpolation=cv2.INTER_AREA)
    flat = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
    matrix = cv2.getPerspectiveTransform(flat, (quad - (left, top)).astype(np.float32))
    size = area.shape[1], area.shape[0]
    cv2.warpPerspective(_SHADES[sheet], matrix, size, area, borderMode=cv2.BORDER_TRANSPARENT)
