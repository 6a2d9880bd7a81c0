"""Names that exist only so that FastDeploy programs run. The core does not need them."""

from deployrt.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__, {".native_names": ["C"]})
