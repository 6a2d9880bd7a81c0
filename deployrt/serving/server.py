"""An older path of these names, which programs or pickles use."""

from deployrt.compat.outer.server import SimpleServer

__all__ = ["SimpleServer"]
