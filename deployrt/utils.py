"""An older path of these names, which programs or pickles use."""

from deployrt.compat.outer.sample_image import get_detection_test_image

__all__ = ["get_detection_test_image"]
