"""Finding and reading text."""

from deployrt.compat.inner.unsupported import explaining as _explaining
from deployrt.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__)
__getattr__ = _explaining(__name__, __getattr__)
