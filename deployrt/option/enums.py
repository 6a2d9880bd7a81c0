"""An older path of these names, which programs or pickles use."""

from deployrt.enums import Backend, Device, ModelFormat, NamedEnum

__all__ = ["Backend", "Device", "ModelFormat", "NamedEnum"]
