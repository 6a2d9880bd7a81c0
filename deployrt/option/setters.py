"""An older path of these names, which programs or pickles use."""

from deployrt.option.runtime import RuntimeOption

__all__ = ["RuntimeOption"]
