"""The outputs of PaddleDetection's models that plain boxes do not cover."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deployrt.formats.source import NetworkInfo
from deployrt.ops.nms.settings import NmsSettings
from deployrt.results.detection import DetectionResult
from deployrt.results.masks import InstanceMasks
from deployrt.vision.detection.decoder import BoxDecoder
from deployrt.vision.pipeline.decoder import Decoder
from deployrt.vision.pipeline.picture import Picture


@dataclass(frozen=True)
class TopRowsDecoder(BoxDecoder):
    """RT-DETR's and CenterNet's final rows. Every image has as many, so they fit fixed buffers."""

    def why_not_fused(self, info: NetworkInfo) -> str | None:
        return Decoder.why_not_fused(self, info)


@dataclass(frozen=True)
class MaskRowsDecoder(BoxDecoder):
    """Mask R-CNN: final rows, their counts, and for each row a mask of about the image's size."""

    def decode(
        self, outputs: Sequence[np.ndarray], index: int, picture: Picture, settings: NmsSettings
    ) -> DetectionResult:
        boxes, scores, labels, places = self.kept(outputs, index, picture, settings)
        first = int(outputs[1].reshape(-1)[:index].sum())
        inside = (outputs[2][first + place] > 0 for place in places)  # Padding is -1.
        result = DetectionResult.from_arrays(self.mapping(picture).apply(boxes), scores, labels)
        return result.attach(masks=InstanceMasks.from_full(inside, picture.size))


@dataclass(frozen=True)
class SoloDecoder(BoxDecoder):
    """SOLOv2: one image's classes, scores and masks. A box is its mask's extent."""

    def decode(
        self, outputs: Sequence[np.ndarray], index: int, picture: Picture, settings: NmsSettings
    ) -> DetectionResult:
        labels, scores, pixels = outputs
        masks = InstanceMasks.from_full((mask > 0 for mask in pixels), picture.size)
        sides = np.array([crop.shape[::-1] for crop in masks.crops], np.int64).reshape(-1, 2)
        scores = np.where(sides[:, 0] > 0, scores, 0)  # An empty mask counts as filler.
        rows = np.column_stack([labels, scores, masks.origins, masks.origins + sides])
        kept = self.kept([rows.astype(np.float32)], index, picture, settings)
        result = DetectionResult.from_arrays(kept.boxes, kept.scores, kept.labels)
        return result.attach(masks=masks.take(kept.anchors))
