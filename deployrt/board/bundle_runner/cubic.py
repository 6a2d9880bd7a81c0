"""Cubic resizing as a PC's OpenCV does it, in floats and at exact positions.

The board's OpenCV rounds its weights. That changes one value in fifty by a level, which is enough
to move a score by 0.01.
"""

import functools
from typing import Tuple

import cv2
import numpy as np

_ROWS_AT_ONCE = 16  # So that their four sources each stay in the CPU's cache.


def resize_cubic(
    image: np.ndarray, size: Tuple[int, int], scale: Tuple[float, float]
) -> np.ndarray:
    """``size`` and ``scale`` are (y, x). Pixels are uint8 [H, W, 3]."""
    upright = _resample_rows(image, size[0], scale[0])
    turned = _resample_rows(cv2.transpose(upright), size[1], scale[1])
    return cv2.transpose(cv2.convertScaleAbs(np.maximum(turned, 0, out=turned)))


def _resample_rows(pixels: np.ndarray, count: int, scale: float) -> np.ndarray:
    if scale == 1:
        return pixels
    sources, weights = _taps(len(pixels), count, scale)
    rows = pixels.reshape(len(pixels), -1)
    result = np.empty((count, rows.shape[1]), np.float32)
    for start in range(0, count, _ROWS_AT_ONCE):
        block = slice(start, start + _ROWS_AT_ONCE)
        taken = rows.take(sources[block], axis=0).astype(np.float32, copy=False)
        np.einsum("rt,rtx->rx", weights[block], taken, out=result[block], optimize=False)
    return result.reshape(count, -1, 3)


@functools.lru_cache(maxsize=16)
def _taps(length: int, count: int, scale: float) -> Tuple[np.ndarray, np.ndarray]:
    """The four rows that each new row mixes, and their weights: Keys' kernel with a = -0.75."""
    centres = (np.arange(count)[:, None] + 0.5) * (1 / scale) - 0.5
    sources = np.floor(centres) + np.arange(-1, 3)
    gap = np.abs(sources - centres)
    weights = np.where(
        gap < 1, (1.25 * gap - 2.25) * gap**2 + 1, -0.75 * (gap - 1) * (gap - 2) ** 2
    )
    return sources.clip(0, length - 1).astype(np.intp), weights.astype(np.float32)
