"""The families for label maps."""

from deployrt.vision.family import Family
from deployrt.vision.segmentation import paddleseg, segformer, yolo

FAMILIES: tuple[Family, ...] = (
    Family("PaddleSegModel", paddleseg.PaddleSegModel, paddleseg.recognise, paddleseg.describe),
    Family("SegFormer", segformer.SegFormer, segformer.recognise, segformer.describe),
    Family("YOLOSemantic", yolo.YOLOSemantic, yolo.recognise, yolo.describe),
)
