"""Quantise a model to INT8, and prove its accuracy on images that calibration did not see."""

from deployrt.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__)
