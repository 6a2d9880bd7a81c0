"""A network whose ends are changed to ones that the pipelines, kernels and exports know."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from deployrt.formats.source import ModelSource, NetworkInfo, content_digest
from deployrt.ops.nms.settings import NmsSettings
from deployrt.tensors import TensorSpec

if TYPE_CHECKING:
    import onnx_ir as ir

# Of [N, A, values]: corners or centres, then classes; or centres, objectness and classes, of which
# YOLOv7 ignores a lone one. Any extra values come last.
HeadForm = Literal["corners", "centres", "objectness", "objectness_alone"]
NMS_WAS_CUT = "deployrt.nms_was_cut"  # In the metadata of a network that ends at a ``BeforeNms``.


@dataclass(frozen=True)
class BeforeNms:
    """The head that a YOLO's own NMS reads. It takes the place and name of that NMS's output."""

    value: str
    output: str
    shape: tuple[int, ...]
    form: HeadForm
    extras: int
    settings: NmsSettings


@dataclass(frozen=True)
class Head:
    """Outputs that become a layout of the box decoder. ``onnx/heads.py`` describes each kind."""

    kind: Literal["queries", "centred_rows", "sized_rows", "cells"]
    outputs: tuple[str, ...]
    size: tuple[int, int] = (0, 0)  # For "cells": the image's height and width, which get fixed.
    strides: tuple[int, ...] = ()


@dataclass(frozen=True)
class Rewiring:
    grey: bool = False  # The image has one channel. Take RGB instead.
    im_size: bool = False  # An input holds the photo's size. Take im_shape and scale_factor.
    transpose: str = ""  # An output whose last two axes are to change places.
    # An output of [N, A, 6]: box, score, class. Give corners [N, A, 4] and scores [N, C, A].
    rows: str = ""
    classes: int = 0
    centred: bool = False  # Those rows' boxes are centre and size.
    head: Head | None = None
    before_nms: BeforeNms | None = None


class RewiredSource(ModelSource):
    def __init__(self, source: ModelSource, rewiring: Rewiring) -> None:
        self.name, self.format = source.name, source.format
        self.source, self.rewiring = source, rewiring

    @property
    def files(self) -> tuple[Path, ...]:
        return self.source.files

    @property
    def only_feeds_differ(self) -> bool:
        """Whether a backend may run the original files instead, on ``original_feeds``."""
        return self.rewiring == Rewiring(im_size=True)

    def original_feeds(self, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        rest = dict(feeds)
        size = np.rint(rest.pop("im_shape") / rest.pop("scale_factor"))
        return rest | {"im_size": size.astype(np.int32)}

    def fingerprint(self) -> str:
        changes = {name: value for name, value in asdict(self.rewiring).items() if value}
        return content_digest([json.dumps([self.source.fingerprint(), changes]).encode()])

    def describe(self) -> NetworkInfo:
        from deployrt.formats.onnx.values import describe_model

        info = self.source.describe()
        if self.only_feeds_differ:  # Then it need not be convertible.
            (size,) = (spec for spec in info.inputs if spec.name == "im_size")
            added = (TensorSpec(name, (size.shape[0], 2)) for name in ("im_shape", "scale_factor"))
            return replace(info, inputs=(*(s for s in info.inputs if s is not size), *added))
        ends = describe_model(self.to_onnx(), self.name)
        if self.rewiring.before_nms:
            info = replace(info, metadata=ends.metadata | {NMS_WAS_CUT: "True"})
        return replace(info, inputs=ends.inputs, outputs=ends.outputs)

    def to_onnx(self) -> ir.Model:
        from deployrt.formats.onnx.heads import finish_head
        from deployrt.formats.onnx.rewiring import rewire

        model = self.source.to_onnx()
        if self.rewiring.head:
            finish_head(model, self.rewiring.head)
        return rewire(model, self.rewiring)
