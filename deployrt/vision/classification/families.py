"""The families of classifiers."""

from deployrt.vision.classification import contributed, paddleclas, plain, transformers, yolo
from deployrt.vision.family import Family, sibling

FAMILIES: tuple[Family, ...] = (
    Family(
        "PaddleClasModel", paddleclas.PaddleClasModel, paddleclas.recognise, paddleclas.describe
    ),
    Family("YOLOv8Cls", yolo.YOLOv8Cls, yolo.recognise, yolo.describe),
    Family(
        "TransformersClassifier",
        transformers.TransformersClassifier,
        transformers.recognise,
        transformers.describe,
    ),
    Family("ImageClassifier", plain.ImageClassifier, plain.recognise, plain.describe),
    sibling(contributed, contributed.YOLOv5Cls),
    sibling(contributed, contributed.ResNet),
)
