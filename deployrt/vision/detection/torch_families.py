"""The other detectors that come from PyTorch."""

from deployrt.vision.detection import detr, rfdetr, rtdetr, yolox
from deployrt.vision.family import Family

FAMILIES: tuple[Family, ...] = (
    Family("DETR", detr.DETR, detr.recognise, detr.describe),
    Family("RTDETR", rtdetr.RTDETR, rtdetr.recognise, rtdetr.describe),
    Family("RFDETR", rfdetr.RFDETR, rfdetr.recognise, rfdetr.describe),
    Family("YOLOX", yolox.YOLOX, yolox.recognise, yolox.describe),
)
