"""Note in a quantised graph's metadata what may go wrong when it is computed in integers."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import constant, is_op, producer_of
from deployrt.graph.target import INT8_HAZARD_KEY
from deployrt.graph.unsigned_activations import is_signed_quantiser

_LARGEST_SAFE_FACTOR = 64  # Twice 255 times this fits 16 bits.
# The input that is the signed factor of each operator's products.
_FACTORS = {"Conv": 1, "ConvTranspose": 1, "Gemm": 1, "MatMul": 1}
_INTEGER_FACTORS = {"ConvInteger": 1, "MatMulInteger": 1, "QLinearConv": 3, "QLinearMatMul": 3}


def note_int8_hazards(model: ir.Model) -> None:
    nodes = list(model.graph.all_nodes())
    if any(map(is_signed_quantiser, nodes)) and any("Concat" in node.op_type for node in nodes):
        model.metadata_props[INT8_HAZARD_KEY] = "signed"
    elif any(map(_has_wide_products, nodes)):
        model.metadata_props[INT8_HAZARD_KEY] = "wide"


def _has_wide_products(node: ir.Node) -> bool:
    if is_op(node, *_INTEGER_FACTORS):
        return _is_wide(node.inputs[_INTEGER_FACTORS[node.op_type]])
    if not is_op(node, *_FACTORS):
        return False
    factor = _dequantiser(node.inputs[_FACTORS[node.op_type]])
    return factor is not None and bool(_dequantiser(node.inputs[0])) and _is_wide(factor.inputs[0])


def _dequantiser(value: ir.Value | None) -> ir.Node | None:
    """Looks back through the steps that a backend carries out on the integers."""
    node = producer_of(value)
    while node is not None and is_op(
        node, "Concat", "Flatten", "MaxPool", "Pad", "Relu", "Reshape", "Resize", "Transpose"
    ):
        node = producer_of(node.inputs[0])
    return node if is_op(node, "DequantizeLinear") else None


def _is_wide(levels: ir.Value | None) -> bool:
    array = constant(levels)
    if array is None:
        return True
    middle = 128 if array.dtype == np.uint8 else 0
    return bool(np.abs(array.astype(np.int32) - middle).max(initial=0) > _LARGEST_SAFE_FACTOR)
