"""An older path of these names, which programs or pickles use."""

from deployrt.enums import Backend, Device, ModelFormat

__all__ = ["Backend", "Device", "ModelFormat"]
