"""Quantise activations to uint8 around 128 in place of int8 around 0, which means the same.

OpenVINO moves an int8 quantiser in front of a Concat, and then rounds the real values.
"""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import (
    Builder,
    attribute,
    constant,
    constant_tensor,
    input_at,
    is_op,
    set_input,
)


def make_activations_unsigned(model: ir.Model) -> bool:
    quantisers = [node for node in model.graph.all_nodes() if is_signed_quantiser(node)]
    return sum(_make_unsigned(model, node) for node in quantisers) > 0


def is_signed_quantiser(node: ir.Node) -> bool:
    if not is_op(node, "QuantizeLinear") or constant_tensor(node.inputs[0]) is not None:
        return False
    zero = input_at(node, 2)
    return (attribute(node, "output_dtype") if zero is None else zero.dtype) == ir.DataType.INT8


def _make_unsigned(model: ir.Model, quantiser: ir.Node) -> bool:
    levels = quantiser.outputs[0]
    readers = levels.consumers()
    if levels.is_graph_output() or not all(is_op(one, "DequantizeLinear") for one in readers):
        return False
    zeros = {node: _zero_point(node) for node in (quantiser, *readers)}
    shifted = {n: (z.astype(int) + 128).astype(np.uint8) for n, z in zeros.items() if z is not None}
    if len(shifted) < len(zeros):
        return False
    for node, zero in shifted.items():
        set_input(node, 2, Builder(model, node).constant(zero, "zero_point"))
    quantiser.attributes.pop("output_dtype", None)
    levels.type = ir.TensorType(ir.DataType.UINT8)
    return True


def _zero_point(node: ir.Node) -> np.ndarray | None:
    if input_at(node, 2) is not None:
        return constant(node.inputs[2])
    scale = constant(node.inputs[1])
    return None if scale is None else np.zeros(scale.shape, np.int8)
