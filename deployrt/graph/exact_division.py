"""Keep a whole quotient whole before it is rounded.

OpenVINO multiplies by the reciprocal, so 41 / 41 is just under 1, and rounds down to 0.
"""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import Builder, attribute, constant, is_op, opset_of

_QUOTIENTS = np.arange(1 << 16, dtype=np.float32)


def make_division_exact(model: ir.Model) -> bool:
    changed = False
    for node in list(model.graph.all_nodes()) if opset_of(model) >= 11 else ():
        if not is_op(node, "Div") or not _is_float(node):
            continue
        quotient = node.outputs[0]
        for reader in quotient.consumers():
            if _rounds(reader) and not _has_exact_reciprocal(node.inputs[1]):
                build, (dividend, divisor) = Builder(model, reader), node.inputs
                whole = build("Round", quotient)
                fits = build("Equal", build("Mul", whole, divisor), dividend)
                reader.replace_input_with(0, build("Where", fits, whole, quotient))
                changed = True
    return changed


def _is_float(node: ir.Node) -> bool:
    types = (value.dtype for value in (*node.inputs, *node.outputs) if value is not None)
    return any(dtype is not None and dtype.is_floating_point() for dtype in types)


def _rounds(node: ir.Node) -> bool:
    to_whole = is_op(node, "Cast") and ir.DataType(attribute(node, "to")).is_integer()
    return to_whole or is_op(node, "Floor", "Ceil")


def _has_exact_reciprocal(divisor: ir.Value | None) -> bool:
    array = constant(divisor)
    if array is None or array.size != 1:
        return False
    number = np.float32(array.item())
    with np.errstate(all="ignore"):
        return bool((_QUOTIENTS * number * (1 / number) == _QUOTIENTS).all())
