"""Runtime options."""

from deployrt.option.enums import Backend, Device, ModelFormat
from deployrt.option.setters import RuntimeOption

__all__ = ["Backend", "Device", "ModelFormat", "RuntimeOption"]
