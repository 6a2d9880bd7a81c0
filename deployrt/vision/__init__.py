"""Detectors, their results, drawing and evaluation."""

from deployrt.compat.inner.unsupported import explaining as _explaining
from deployrt.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "..results.detection": ["DetectionResult"],
        "..results.drawing": ["vis_detection"],
        "..compat.inner.results": ["fd_result_to_json"],
        "..compat.outer.features": ["disable_flycv", "enable_flycv"],
        "..compat.outer.native_names": ["visualize"],
    },
    submodules=["detection", "evaluation", "utils"],
)
__getattr__ = _explaining(__name__, __getattr__)
