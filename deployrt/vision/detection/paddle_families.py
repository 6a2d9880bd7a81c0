"""The detectors that PaddleDetection exports."""

from deployrt.vision.detection import paddledet
from deployrt.vision.family import Family, sibling

FAMILIES: tuple[Family, ...] = (
    sibling(paddledet, paddledet.PPYOLOE),
    sibling(paddledet, paddledet.PPYOLO),
    sibling(paddledet, paddledet.YOLOv3),
    sibling(paddledet, paddledet.PicoDet),
    sibling(paddledet, paddledet.PaddleDetectionModel),
)
