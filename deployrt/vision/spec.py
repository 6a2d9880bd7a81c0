"""All that makes a model a detector, known before any backend starts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, cast, get_args

from deployrt.formats.store import ModelStore
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.nms.candidates import CandidateLayout
from deployrt.ops.nms.settings import NmsSettings

_CANDIDATE_LAYOUTS = get_args(CandidateLayout)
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

    @property
    def candidates(self) -> CandidateLayout | None:
        """The layout, if the NMS kernels read it directly."""
        return cast(CandidateLayout, self.layout) if self.layout in _CANDIDATE_LAYOUTS else None

    @property
    def is_final(self) -> bool:
        """Whether the network has done its own NMS."""
        return self.layout != "levels" and self.layout not in _CANDIDATE_LAYOUTS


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

    @property
    def head_dtypes(self) -> list[str]:
        return [one.dtype for one in self.model.info.outputs if one.name in self.head.outputs]
