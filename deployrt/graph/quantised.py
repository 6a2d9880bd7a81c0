"""Reading a graph whose layers are quantised by QuantizeLinear and DequantizeLinear nodes."""

from __future__ import annotations

import onnx_ir as ir

from deployrt.graph.editing import is_op, producer_of

LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
# Layers of whole numbers, and the input that is the signed factor of their products.
INTEGER_LAYERS = {"ConvInteger": 1, "MatMulInteger": 1, "QLinearConv": 3, "QLinearMatMul": 3}
# A backend carries these out on the integers.
_MOVES = ("Concat", "Flatten", "MaxPool", "Pad", "Relu", "Reshape", "Resize", "Transpose")


def has_quantised_layers(model: ir.Model) -> bool:
    return any(map(is_quantised_layer, model.graph.all_nodes()))


def is_quantised_layer(node: ir.Node) -> bool:
    if is_op(node, *LAYERS):
        return all(map(dequantiser_of, node.inputs[:2]))
    return is_op(node, *INTEGER_LAYERS)


def dequantiser_of(value: ir.Value | None) -> ir.Node | None:
    node = producer_of(value)
    while node is not None and is_op(node, *_MOVES):
        node = producer_of(node.inputs[0])
    return node if is_op(node, "DequantizeLinear") else None
