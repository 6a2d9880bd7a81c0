"""All that makes a model a detector, known before any backend starts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from deployrt.formats.store import ModelStore
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.nms.candidates import CandidateLayout
from deployrt.ops.nms.settings import NmsSettings

# Outputs that need work on the host: no kernel reads them.
HostLayout = Literal[
    "levels",  # PicoDet without post-processing: scores [N, A, C] per level, then distributions.
    "paddle_rows",  # Final [M, 6] of class, score, corners; then counts [N], if there are any.
    "padded_rows",  # Final [N, K, 6] of corners, score, class, padded with zero scores.
    "indexed_rows",  # Final [M, 7] of image, corners, class, score.
    "counted",  # Final counts [N, 1], corners [N, K, 4], scores [N, K], classes [N, K].
]


@dataclass(frozen=True)
class Head:
    """How to read a network's outputs."""

    layout: CandidateLayout | HostLayout
    outputs: tuple[str, ...]  # In the order that the layout lists them.
    # Boxes are in pixels of the original image, of the network's input, or fractions of the image.
    space: Literal["image", "network", "unit"] = "image"
    clip: bool = False  # Clip the final boxes to the image.
    strides: tuple[int, ...] = ()  # Of each level, for "levels".


@dataclass(frozen=True)
class DetectorSpec:
    """A network's image input is its only one of rank 4. ``scale_factor`` and ``im_shape`` are
    bound by name; no other input is allowed."""

    family: str  # The name of the model class, such as "PPYOLOE".
    model: ModelStore
    preprocessing: Preprocessing
    head: Head
    nms: NmsSettings
    labels: tuple[str, ...] = ()
