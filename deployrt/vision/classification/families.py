"""The families of classifiers."""

from deployrt.vision.classification import paddleclas, yolo
from deployrt.vision.family import Family

FAMILIES = (
    Family(
        "PaddleClasModel", paddleclas.PaddleClasModel, paddleclas.recognise, paddleclas.describe
    ),
    Family("YOLOv8Cls", yolo.YOLOv8Cls, yolo.recognise, yolo.describe),
)
