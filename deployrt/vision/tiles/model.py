"""A detector that runs on a picture's tiles."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from deployrt.errors import OptionError
from deployrt.ops.nms.settings import NmsSettings
from deployrt.results.detection import DetectionResult
from deployrt.results.joining import joined
from deployrt.vision.composite import Composite
from deployrt.vision.composite_spec import Spec
from deployrt.vision.tiles.grid import Grid
from deployrt.vision.tiles.hint import no_hint
from deployrt.vision.tiles.merging import WEAKEST, all_of, merged
from deployrt.vision.tiles.spec import TiledScorer, TiledSpec, TileSettings

_VIEWS_AT_ONCE = 128  # Accepting a view may resize it, which holds memory until it has run.
_FAINTEST = 0.01  # Below this score a piece is noise.


def tiled(spec: Spec, tile: Any, overlap: Any) -> TiledSpec:
    """The spec of ``spec``'s detector on tiles. The arguments are a user's."""
    grid = Grid.of(tile, overlap)
    if not isinstance(spec.settings, NmsSettings):
        raise OptionError(
            "tile= is for detectors, whose boxes may carry masks, keypoints or angles. "
            f"{spec.parts[0].store.source.name} is a {spec.family} model."
        )
    settings = TileSettings(grid, spec.settings)
    return TiledSpec(TiledDetector, ("tiles",), spec.parts, settings, spec.labels)


class TiledDetector(Composite[DetectionResult]):
    """What ``deployrt.load(..., tile=640)`` gives. It is called as its detector is."""

    task = "detect"

    def predict(
        self,
        image: Any,
        conf_threshold: float | None = None,
        nms_iou_threshold: float | None = None,
        **keywords: Any,
    ) -> DetectionResult:
        return Composite.predict(self._with(conf_threshold, nms_iou_threshold, **keywords), image)

    _task_predict = predict

    def batch_predict(
        self,
        images: Iterable[Any],
        conf_threshold: float | None = None,
        nms_iou_threshold: float | None = None,
        **keywords: Any,
    ) -> list[DetectionResult]:
        twin = self._with(conf_threshold, nms_iou_threshold, **keywords)
        return Composite.batch_predict(twin, images)

    def stream(
        self,
        frames: Iterable[Any],
        conf_threshold: float | None = None,
        nms_iou_threshold: float | None = None,
        **keywords: Any,
    ) -> Iterator[DetectionResult]:
        return Composite.stream(self._with(conf_threshold, nms_iou_threshold, **keywords), frames)

    def _with(
        self,
        conf: float | None,
        iou: float | None,
        tile: Any = None,
        tile_overlap: Any = None,
        **others: Any,
    ) -> TiledDetector:
        """The same detector, with a call's settings for its own."""
        settings = self.spec.settings_for(conf_threshold=conf, nms_iou_threshold=iou, **others)
        tile = settings.grid.tile if tile is None else tile
        overlap = settings.grid.overlap if tile_overlap is None else tile_overlap
        settings = settings._replace(grid=Grid.of(tile, overlap))
        return self.of_parts(replace(self.spec, settings=settings), self.parts)

    @property
    def nms(self) -> NmsSettings:
        return self.spec.settings.nms

    @nms.setter
    def nms(self, settings: NmsSettings) -> None:
        if not isinstance(settings, NmsSettings):
            raise OptionError("Set nms to dataclasses.replace(model.nms, ...)")
        self.spec = replace(self.spec, settings=self.spec.settings._replace(nms=settings))

    @property
    def calls_at_once(self) -> int:
        return self.parts[0].calls_at_once

    def run_one(self, pixels: np.ndarray, settings: TileSettings) -> DetectionResult:
        size, nms = (pixels.shape[0], pixels.shape[1]), settings.nms
        windows, least_score = settings.grid.windows(size), -np.inf
        if len(windows) > 1 and nms.method != "matrix" and not settings.keeps_pieces:
            # A piece that is too weak to be shown may still be the other half of one that is.
            least_score = nms.score_threshold
            faintest = min(least_score, max(least_score * WEAKEST, _FAINTEST))
            nms = replace(nms, score_threshold=faintest)
        views = [pixels[top:bottom, left:right] for left, top, right, bottom in windows.tolist()]
        found: list[DetectionResult] = []
        with no_hint():
            for start in range(0, len(views), _VIEWS_AT_ONCE):
                found += self.run_part(self.parts[0], views[start : start + _VIEWS_AT_ONCE], nms)
        if len(found) == 1:
            return found[0]
        objects = merged(found, windows, least_score, nms.agnostic)
        if settings.keeps_pieces:
            return joined([objects, all_of(found, windows)], [(0, 0)] * 2, size)
        return objects

    @classmethod
    def scorer(cls, spec: Any, annotations: str | os.PathLike[str]) -> TiledScorer:
        return TiledScorer(annotations, spec.labels)
