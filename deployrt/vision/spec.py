"""An older path of these names, which pickles use."""

from deployrt.vision.detection.decoder import BoxDecoder as Head
from deployrt.vision.pipeline.spec import ModelSpec as DetectorSpec

__all__ = ["DetectorSpec", "Head"]
