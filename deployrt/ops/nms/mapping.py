"""Bringing boxes from a head's coordinates to the image's."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class BoxMapping(NamedTuple):
    """``(value - offset) / scale`` in float32. Pairs are (y, x)."""

    offset: tuple[float, float] = (0, 0)
    scale: tuple[float, float] = (1, 1)
    clip_to: tuple[int, int] = (0, 0)  # The image's size, or zeros for no clipping.

    def apply(self, boxes: np.ndarray) -> np.ndarray:
        """The last axis holds x and y in turn."""
        if self == BoxMapping():
            return boxes
        points = boxes.shape[-1] // 2
        offset, scale, limit = (np.array([x, y] * points, np.float32) for y, x in self)
        boxes = (boxes - offset) / scale
        return boxes.clip(0, limit) if self.clip_to[0] else boxes
