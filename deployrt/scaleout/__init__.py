"""Running a model over many files on Ray. It needs the ``ray`` extra."""

from deployrt.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__)
