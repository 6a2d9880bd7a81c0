"""Detectors, their results, drawing and evaluation."""

from deployrt.compat.unsupported import explaining as _explaining
from deployrt.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        ".result": ["DetectionResult"],
        ".drawing": ["vis_detection"],
        ".utils": ["fd_result_to_json"],
        "..compat.features": ["disable_flycv", "enable_flycv"],
        "..compat.native_names": ["visualize"],
    },
    submodules=["detection", "evaluation", "utils"],
)
__getattr__ = _explaining(__name__, __getattr__)
