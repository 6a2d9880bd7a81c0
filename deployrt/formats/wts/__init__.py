"""YOLOv5 weights in tensorrtx's text format."""

from deployrt.formats.wts.source import WtsSource

__all__ = ["WtsSource"]
