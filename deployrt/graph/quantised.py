"""Reading a graph whose layers are quantised by QuantizeLinear and DequantizeLinear nodes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import attribute, constant, input_at, is_op, producer_of, reach

QUANTISERS = ("QuantizeLinear", "DequantizeLinear")
LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
# Layers of whole numbers, and the input that is the signed factor of their products.
INTEGER_LAYERS = {"ConvInteger": 1, "MatMulInteger": 1, "QLinearConv": 3, "QLinearMatMul": 3}
# A backend carries these out on the integers.
_MOVES = ("Concat", "Flatten", "MaxPool", "Pad", "Relu", "Reshape", "Resize", "Split", "Transpose")
_WHOLE = (ir.DataType.INT8, ir.DataType.UINT8, ir.DataType.INT32)


def count_layers(model: ir.Model) -> tuple[int, int]:
    """Those that are quantised, and all."""
    layers = [node for node in model.graph.all_nodes() if is_op(node, *LAYERS, *INTEGER_LAYERS)]
    return sum(map(is_quantised_layer, layers)), len(layers)


def is_quantised_layer(node: ir.Node) -> bool:
    if is_op(node, *LAYERS):
        return all(map(dequantiser_of, node.inputs[:2]))
    return is_op(node, *INTEGER_LAYERS)


def dequantiser_of(value: ir.Value | None) -> ir.Node | None:
    node = producer_of(value)
    while node is not None and is_op(node, *_MOVES):
        node = producer_of(node.inputs[0])
    return node if is_op(node, "DequantizeLinear") else None


def leads_to_layer(reader: ir.Node) -> bool:
    return _leads_to(reader, LAYERS, _MOVES)


def leads_to_quantiser(reader: ir.Node) -> bool:
    """Also by way of the nodes that TensorRT moves a quantiser in front of."""
    return _leads_to(reader, ("QuantizeLinear",), (*_MOVES, "Max", "Min", "Slice"))


def _leads_to(reader: ir.Node, ends: tuple[str, ...], ways: tuple[str, ...]) -> bool:
    found = reach([reader], lambda node: node.successors() if is_op(node, *ways) else ())
    return any(is_op(node, *ends) for node in found)


class Steps(NamedTuple):
    """What a QuantizeLinear or DequantizeLinear node's levels stand for."""

    scale: np.ndarray
    zero: np.ndarray  # Of the levels' type.
    axis: int

    def shaped(self, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """The scale and zero point, to broadcast against a tensor."""
        shape = [-1 if self.scale.size > 1 and a == self.axis % rank else 1 for a in range(rank)]
        return self.scale.reshape(shape), self.zero.astype(np.int64).reshape(shape)


def steps_of(node: ir.Node) -> Steps | None:
    """None unless they are constant, FP32, and for whole numbers in the usual layout."""
    scale, levels = constant(node.inputs[1]), node.inputs[0]
    if is_op(node, "QuantizeLinear"):
        levels = node.outputs[0]
    if scale is None or scale.dtype != np.float32 or attribute(node, "block_size", 0):
        return None
    if levels is None or levels.dtype not in _WHOLE or levels.dtype is None:
        return None
    absent = np.zeros(scale.shape, levels.dtype.numpy())
    zero = absent if input_at(node, 2) is None else constant(node.inputs[2])
    return None if zero is None else Steps(scale, zero, attribute(node, "axis", 1))


def constant_levels(dequantiser: ir.Node) -> np.ndarray | None:
    """The whole numbers that it reads, whether stored so or quantised from a constant."""
    quantiser = producer_of(dequantiser.inputs[0])
    if quantiser is None or not is_op(quantiser, "QuantizeLinear"):
        return constant(dequantiser.inputs[0])
    real, steps = constant(quantiser.inputs[0]), steps_of(quantiser)
    if real is None or steps is None:
        return None
    (scale, zero), limits = steps.shaped(real.ndim), np.iinfo(steps.zero.dtype)
    return np.clip(np.rint(real / scale) + zero, limits.min, limits.max).astype(steps.zero.dtype)
