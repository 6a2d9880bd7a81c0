"""DETR checkpoints, as Hugging Face's transformers saves them."""

from deployrt.formats.detr.source import DetrSource

__all__ = ["DetrSource"]
