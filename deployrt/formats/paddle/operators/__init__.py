"""One function for each Paddle operator, which adds the ONNX nodes that do the same."""

from deployrt.formats.paddle.operators import (
    activations,
    arithmetic,
    creation,
    indexing,
    layers,
    layout,
    logic,
    normalisation,
    pixels,
    pooling,
    quantisation,
    recurrent,
    resize,
    selection,
    ssd,
    yolo,
)
from deployrt.formats.paddle.operators.registry import CONVERTERS, Call

__all__ = [
    "CONVERTERS",
    "Call",
    "activations",
    "arithmetic",
    "creation",
    "indexing",
    "layers",
    "layout",
    "logic",
    "normalisation",
    "pixels",
    "pooling",
    "quantisation",
    "recurrent",
    "resize",
    "selection",
    "ssd",
    "yolo",
]
