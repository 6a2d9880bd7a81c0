"""Whole jobs over files: what the commands ``predict``, ``eval`` and ``verify`` do."""

from deployrt.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__)
