"""A network on the backend that proved itself."""

from deployrt.runtime.core import Runtime

__all__ = ["Runtime"]
