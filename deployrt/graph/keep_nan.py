"""Let NaN through a Relu or Clip that is likely to meet one. OpenVINO turns it into a number.

Guarding them all would stop them being fused into their convolutions.
"""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import Builder, constant, constant_tensor, is_op, opset_of, replace_node

_PARTIAL_FUNCTIONS = ("Acos", "Acosh", "Asin", "Atanh", "Log", "Pow", "Sqrt")


def keep_nan(model: ir.Model) -> bool:
    if opset_of(model) < 11:
        return False
    is_damaged = any(map(_holds_nan, model.graph.initializers.values()))
    limits = [node for node in model.graph if is_op(node, "Relu", "Clip")]
    guarded = [node for node in limits if _is_float(node) and (is_damaged or _may_meet_nan(node))]
    for node in guarded:
        build, source = Builder(model, node), node.inputs[0]
        settings = {name: attr.value for name, attr in node.attributes.items()}
        limited = build(node.op_type, *node.inputs, **settings)
        replace_node(model, node, build("Where", build("Equal", source, source), limited, source))
    return bool(guarded)


def _is_float(node: ir.Node) -> bool:
    return node.outputs[0].dtype == ir.DataType.FLOAT


def _holds_nan(value: ir.Value) -> bool:
    array = constant(value) if value.dtype == ir.DataType.FLOAT else None
    return array is not None and bool(np.isnan(array.max(initial=0)))


def _may_meet_nan(node: ir.Node) -> bool:
    source = node.inputs[0]
    maker = None if source is None else source.producer()
    if maker is None:
        return constant_tensor(source) is None
    by_variable = is_op(maker, "Div") and constant_tensor(maker.inputs[1]) is None
    return is_op(maker, *_PARTIAL_FUNCTIONS) or (by_variable and is_op(node, "Relu"))
