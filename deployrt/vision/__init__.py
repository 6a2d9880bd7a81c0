"""Detectors, their results, drawing and evaluation."""

from deployrt.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {".result": ["DetectionResult"], ".drawing": ["vis_detection"]},
    submodules=["detection", "evaluation"],
)
