"""Remove nodes that hand on their input unchanged."""

from __future__ import annotations

import onnx_ir as ir

from deployrt.graph.editing import (
    attribute,
    can_become_output,
    constant,
    constant_tensor,
    input_at,
    is_op,
    replace_node,
    sizes,
)

_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1, "Pow": 1}


def remove_no_ops(model: ir.Model) -> bool:
    changed = False
    for node in list(model.graph.all_nodes()):
        source = node.inputs[0] if node.inputs else None
        if source is None or node.domain or not _changes_nothing(node, source):
            continue
        if not node.outputs[0].is_graph_output() or can_become_output(source, node):
            replace_node(model, node, source)
            changed = True
    return changed


def _changes_nothing(node: ir.Node, source: ir.Value) -> bool:
    if is_op(node, "Identity"):
        return True
    if is_op(node, "Concat", "Sum"):
        return len(node.inputs) == 1
    if is_op(node, "Cast"):
        return source.dtype is not None and source.dtype == attribute(node, "to")
    if is_op(node, "Dropout"):
        mask_is_read = any(mask.uses() or mask.is_graph_output() for mask in node.outputs[1:])
        training = False if input_at(node, 2) is None else constant(node.inputs[2])
        return not mask_is_read and training is not None and not training
    shape = sizes(source)
    if shape is None or shape != sizes(node.outputs[0]):
        return False
    if is_op(node, "Reshape"):
        return shape.count(-1) <= 1 and 0 not in shape
    if is_op(node, "Expand", "Tile"):
        return -1 not in shape
    operand = constant_tensor(input_at(node, 1))
    if node.op_type in _NEUTRAL and operand is not None and operand.size == 1:
        return bool(operand.numpy().item() == _NEUTRAL[node.op_type])
    return False
