"""An older path of these names, which programs or pickles use."""

from deployrt.compat.outer.handler import BaseModelHandler, VisionModelHandler

__all__ = ["BaseModelHandler", "VisionModelHandler"]
