"""Preprocessing as one record, which a single kernel can run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

Size = tuple[int, int]  # Every pair in this package is (height, width).
Triple = tuple[float, float, float]
# "part_linear" resizes a part of the image, and "antialias" stands for Pillow's other filters.
Interpolation = Literal[
    "nearest",
    "linear",
    "cubic",
    "area",
    "lanczos",
    "part_linear",
    "warp",
    "pillow_linear",
    "pillow_cubic",
    "antialias",
]
WHOLE = ((0.0, 1.0), (0.0, 1.0))


class Geometry(NamedTuple):
    """Where an image of one size lands in the network's input."""

    resized: Size
    step: tuple[float, float]  # Source pixels per resized pixel, as OpenCV samples them.
    offset: Size  # Top and left of the resized image on the canvas. A crop makes them negative.
    padded: Size  # Up to here the canvas around the image holds ``pad_fill``.
    canvas: Size  # The tensor's size. Beyond ``padded`` it holds ``stride_fill``.
    im_shape: tuple[float, float]  # The values for the model's inputs of these names.
    scale_factor: tuple[float, float]
    origin: tuple[float, float] = (0.0, 0.0)  # In the source, of a warp or of the part resized.
    # On each axis, the image's start and length as shares of ``resized``, which may hold a border.
    content: tuple[tuple[float, float], ...] = WHOLE


@dataclass(frozen=True)
class ImagePlan:
    """Resize a BGR uint8 image, reorder its colours, normalise, pad, and lay it out.

    Output channel ``c`` is ``pixel * scale[c] + offset[c]``, where the pixel is rounded to uint8
    after resizing, unless ``in_floats``. The fills are final values, in output channel order.
    """

    geometry: Callable[[int, int], Geometry]  # From the source's height and width.
    resize: Callable[[np.ndarray], np.ndarray]  # The resize alone, on the host. It keeps the type.
    interpolation: Interpolation
    to_rgb: bool
    scale: Triple
    offset: Triple
    pad_fill: Triple
    stride_fill: Triple
    channels_first: bool
    in_floats: bool = False  # Only with linear or cubic interpolation.
