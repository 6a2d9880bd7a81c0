"""What every detector does."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from deployrt.configs.annotations import Annotations
from deployrt.errors import OptionError
from deployrt.ops.nms.settings import NmsSettings
from deployrt.results.detection import DetectionResult
from deployrt.vision.detection.decoder import BoxDecoder
from deployrt.vision.detection.scoring import CocoScorer
from deployrt.vision.network_model import NetworkModel
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.tiles.model import TiledDetector, tiled


class Detector(NetworkModel[DetectionResult]):
    """Images in, boxes out. The thresholds, where given, replace the model's own for that call.
    With ``agnostic_nms``, a box suppresses those of other classes too. With ``tile``, a side in
    pixels, the network runs on overlapping tiles, and so finds small objects in a large image."""

    task = "detect"
    spec: ModelSpec[BoxDecoder, NmsSettings]

    def predict(
        self,
        image: Any = None,
        conf_threshold: float | None = None,
        nms_iou_threshold: float | None = None,
        *,
        im: Any = None,
        input_image: Any = None,
        agnostic_nms: bool | None = None,
        tile: int | Sequence[int] | None = None,
        tile_overlap: float | None = None,
    ) -> DetectionResult:
        """Detect objects in one image. ``im`` and ``input_image`` are FastDeploy's names for it."""
        nms = self._settings(conf_threshold, nms_iou_threshold, agnostic_nms)
        if tile is not None or tile_overlap is not None:
            given = (one for one in (image, input_image, im) if one is not None)
            return self._on_tiles(nms, tile, tile_overlap).predict(next(given, None))
        return self._predict(nms, image, im, input_image)

    _task_predict = predict

    def batch_predict(
        self,
        images: Iterable[Any],
        conf_threshold: float | None = None,
        nms_iou_threshold: float | None = None,
        *,
        agnostic_nms: bool | None = None,
        tile: int | Sequence[int] | None = None,
        tile_overlap: float | None = None,
    ) -> list[DetectionResult]:
        """One result per image, in order, each as ``predict`` gives it."""
        nms = self._settings(conf_threshold, nms_iou_threshold, agnostic_nms)
        if tile is not None or tile_overlap is not None:
            return self._on_tiles(nms, tile, tile_overlap).batch_predict(images)
        return self._batch_predict(images, nms)

    def stream(
        self,
        frames: Iterable[Any],
        conf_threshold: float | None = None,
        nms_iou_threshold: float | None = None,
        *,
        agnostic_nms: bool | None = None,
        tile: int | Sequence[int] | None = None,
        tile_overlap: float | None = None,
    ) -> Iterator[DetectionResult]:
        """One result per frame, in order. On the GPU several frames are in flight, so a result
        may come only after later frames were taken. A frame's buffer may be reused for the next."""
        nms = self._settings(conf_threshold, nms_iou_threshold, agnostic_nms)
        if tile is not None or tile_overlap is not None:
            return self._on_tiles(nms, tile, tile_overlap).stream(frames)
        return self._stream(frames, nms)

    def _on_tiles(self, nms: NmsSettings, tile: Any, overlap: Any) -> TiledDetector:
        spec = tiled(replace(self.spec, settings=nms), tile, overlap)
        return TiledDetector.of_parts(spec, [self])

    def _settings(
        self, conf: float | None, iou: float | None, agnostic: bool | None
    ) -> NmsSettings:
        if agnostic is not None:
            return self.spec.settings_for(
                conf_threshold=conf, nms_iou_threshold=iou, agnostic_nms=agnostic
            )
        if conf is None and iou is None:
            return self.spec.settings
        return self.spec.decoder.with_thresholds(self.spec, self.spec.settings, conf, iou)

    @property
    def nms(self) -> NmsSettings:
        return self.spec.settings

    @nms.setter
    def nms(self, settings: NmsSettings) -> None:
        if not isinstance(settings, NmsSettings):
            raise OptionError("Set nms to dataclasses.replace(model.nms, ...)")
        self.spec = replace(self.spec, settings=settings)

    @classmethod
    def scorer(
        cls, spec: ModelSpec, annotations: str | os.PathLike[str] | Annotations
    ) -> CocoScorer:
        """COCO's mAP, from an ``instances`` file."""
        return CocoScorer(annotations, spec.labels)
