"""An older path of these names, which programs or pickles use."""

from deployrt.results.detection import DetectionResult, Mask, class_name

__all__ = ["DetectionResult", "Mask", "class_name"]
