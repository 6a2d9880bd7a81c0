"""The families for text."""

from functools import partial

from deployrt.vision.family import Family
from deployrt.vision.ocr import pipeline, specs
from deployrt.vision.ocr.model import DirectionClassifier, TextDetector, TextRecognizer

FAMILIES: tuple[Family, ...] = (
    *(
        Family(model.__name__, model, partial(specs.recognise, role), describe)
        for role, model, describe in (
            (specs.DETECTION, TextDetector, specs.describe_detector),
            (specs.DIRECTION, DirectionClassifier, specs.describe_classifier),
            (specs.RECOGNITION, TextRecognizer, specs.describe_recognizer),
        )
    ),
    Family("PPOCR", pipeline.PPOCR, pipeline.recognise, pipeline.describe),
)
