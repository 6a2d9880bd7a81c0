"""All that is known of a detector on tiles before its backend starts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from deployrt.ops.nms.settings import NmsSettings
from deployrt.vision.composite_spec import CompositeSpec
from deployrt.vision.detection.scoring import CocoScorer
from deployrt.vision.pipeline.decoder import Use
from deployrt.vision.tiles.grid import Grid


class TileSettings(NamedTuple):
    grid: Grid
    nms: NmsSettings  # Its limits hold for each tile.
    keeps_pieces: bool = False  # Beside the objects, for ``verify`` to find close calls among.


@dataclass(frozen=True)
class TiledSpec(CompositeSpec[TileSettings]):
    """Its keywords are the detector's. The grid is none of them, so no request can change it."""

    @property
    def keywords(self) -> dict[str, float]:
        return self.parts[0].decoder.keywords(self.settings.nms)

    def settle(self, use: Use, given: Mapping[str, Any]) -> TileSettings:
        own = self.settings
        nms = replace(self.parts[0], settings=own.nms).settings_for(use, **given)
        return TileSettings(own.grid, nms, own.keeps_pieces or use == "loose")

    def describe(self) -> dict[str, Any]:
        return self.settings.grid.describe() | self.keywords


class TiledScorer(CocoScorer):
    def describe(self, settings: Any) -> dict[str, Any]:
        return super().describe(settings.nms) | settings.grid.describe()
