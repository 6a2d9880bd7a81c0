"""ONNX files."""

from deployrt.formats.onnx.source import OnnxSource

__all__ = ["OnnxSource"]
