"""Run exported vision models on the fastest backend that really works on this machine."""

from deployrt.compat.inner.unsupported import explaining as _explaining
from deployrt.lazy import lazy_exports

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_exports(__name__)
__getattr__ = _explaining(__name__, __getattr__)
