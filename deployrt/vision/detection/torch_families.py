"""The other detectors that come from PyTorch."""

from deployrt.vision.detection import detr
from deployrt.vision.family import Family

FAMILIES = (Family("DETR", detr.DETR, detr.recognise, detr.describe),)
