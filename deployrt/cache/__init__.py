"""The cache of converted graphs, engines and compiled kernels."""

from deployrt.cache.files import write_atomically
from deployrt.cache.store import Cache, Entry, cache_root, make_key

__all__ = ["Cache", "Entry", "cache_root", "make_key", "write_atomically"]
