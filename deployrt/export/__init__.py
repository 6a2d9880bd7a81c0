"""Write a detector as an ONNX file that a given runtime accepts, with its settings beside it."""

from deployrt.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__)
