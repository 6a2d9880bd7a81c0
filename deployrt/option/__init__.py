"""Runtime options."""

from deployrt.enums import Backend, Device, ModelFormat
from deployrt.option.runtime import RuntimeOption

__all__ = ["Backend", "Device", "ModelFormat", "RuntimeOption"]
