"""Models over HTTP. The server needs the ``serve`` extra; ``utils``, for clients, does not."""

from deployrt.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__)
