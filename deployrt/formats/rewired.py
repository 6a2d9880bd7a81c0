"""A network whose ends are changed to ones that the pipelines, kernels and exports know."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from deployrt.formats.source import ModelSource, NetworkInfo, content_digest

if TYPE_CHECKING:
    import onnx_ir as ir


@dataclass(frozen=True)
class Rewiring:
    grey: bool = False  # The image has one channel. Take RGB instead.
    im_size: bool = False  # An input holds the photo's size. Take im_shape and scale_factor.
    transpose: str = ""  # An output whose last two axes are to change places.
    # An output of [N, A, 6]: box, score, class. Give corners [N, A, 4] and scores [N, C, A].
    rows: str = ""
    classes: int = 0
    centred: bool = False  # Those rows' boxes are centre and size.


class RewiredSource(ModelSource):
    def __init__(self, source: ModelSource, rewiring: Rewiring) -> None:
        self.name, self.format = source.name, source.format
        self.source, self.rewiring = source, rewiring

    @property
    def files(self) -> tuple[Path, ...]:
        return self.source.files

    def fingerprint(self) -> str:
        changes = {name: value for name, value in asdict(self.rewiring).items() if value}
        return content_digest([json.dumps([self.source.fingerprint(), changes]).encode()])

    def describe(self) -> NetworkInfo:
        from deployrt.formats.onnx.values import describe_model

        ends = describe_model(self.to_onnx(), self.name)
        return replace(self.source.describe(), inputs=ends.inputs, outputs=ends.outputs)

    def to_onnx(self) -> ir.Model:
        from deployrt.formats.onnx.rewiring import rewire

        return rewire(self.source.to_onnx(), self.rewiring)
