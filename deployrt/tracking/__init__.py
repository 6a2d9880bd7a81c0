"""Following objects from frame to frame, and counting them at lines and in zones."""

from deployrt.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__)
