"""What a model finds, in words for messages and tables."""

from __future__ import annotations

from deployrt.vision.composite_spec import Spec
from deployrt.vision.detection.instances import (
    AngleDecoder,
    MaskDecoder,
    PolygonDecoder,
    PoseDecoder,
)
from deployrt.vision.detection.paddledet_decoders import MaskRowsDecoder, SoloDecoder
from deployrt.vision.loader import model_class
from deployrt.vision.ocr.decoders import DirectionDecoder, RegionDecoder

_BY_TASK = {
    "detect": "boxes",
    "classify": "classes",
    "semantic": "label maps",
    "keypoints": "keypoints",
    "ocr": "text",
}
_BY_DECODER = {
    (MaskDecoder, MaskRowsDecoder, SoloDecoder): "boxes with masks",
    (PoseDecoder,): "boxes with keypoints",
    (AngleDecoder, PolygonDecoder): "rotated boxes",
    (RegionDecoder,): "boxes of text",
    (DirectionDecoder,): "the direction of text",
}


def what_it_finds(spec: Spec) -> str:
    """It says more than the task, which is "detect" for masks, poses and rotated boxes too."""
    decoder, task = spec.parts[-1].decoder, model_class(spec).task
    finer = (words for kinds, words in _BY_DECODER.items() if isinstance(decoder, kinds))
    return next(finer, _BY_TASK.get(task, task))
