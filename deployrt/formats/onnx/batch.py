"""Free the inputs that an exporter fixed at one image although the image itself is not."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from deployrt.formats.onnx.values import constant, declare, downstream, sizes
from deployrt.tensors import Shape

_ELEMENTWISE = frozenset(
    "Add Cast Ceil Clip Div Floor Identity Max Min Mul Neg Reciprocal Round Sub".split()  # noqa: SIM905
)


def free_batch(graph: ir.Graph, shapes: dict[str | None, Shape]) -> bool:
    """Whether the graph takes any batch, after freeing the inputs for which that is proved safe.

    ``shapes`` are those inferred for the graph as it stands.
    """
    declared = {value: sizes(value.shape) for value in graph.inputs if value.shape is not None}
    fixed = [value for value, shape in declared.items() if shape[:1] != (-1,)]
    if len(fixed) == len(declared) or any(declared[value][:1] != (1,) for value in fixed):
        return False
    freed = downstream(graph, fixed)
    from_inputs = downstream(graph, graph.inputs)
    nodes = [node for node in graph if not freed.isdisjoint(node.inputs)]
    if not all(keeps_images_apart(node, freed, from_inputs, shapes) for node in nodes):
        return False
    for value in freed:
        if value in declared or value.is_graph_output():
            dtype = value.type
            declare(value, (-1, *shapes[value.name][1:]))
            value.type = dtype
        else:
            value.shape = None
    return True


def keeps_images_apart(
    node: ir.Node, freed: set[ir.Value], from_inputs: set[ir.Value], shapes: dict[str | None, Shape]
) -> bool:
    """Whether row ``i`` of each result comes from row ``i`` of the batched operands alone."""
    operands = [value for value in node.inputs if value is not None]
    if any(value.name not in shapes for value in (*operands, *node.outputs)):
        return False
    result = shapes[node.outputs[0].name]
    if result[:1] not in ((1,), (-1,)):
        return False

    def is_batched(value: ir.Value) -> bool:
        shape = shapes[value.name]
        has_batch = value in freed or (value in from_inputs and shape[:1] == (-1,))
        return has_batch and len(shape) == len(result)

    def broadcasts(value: ir.Value) -> bool:
        shape = shapes[value.name]
        return value not in from_inputs and (len(shape) < len(result) or shape[0] == 1)

    def spares_batch(position: int, attribute: str) -> bool:
        """Whether the axes, given as an attribute or as a constant input, leave out the first."""
        axes = constant(node.inputs[position]) if position < len(node.inputs) else None
        if attribute in node.attributes:
            axes = np.asarray(node.attributes[attribute].value)
        rank = max(len(result), len(shapes[operands[0].name]))
        return axes is not None and bool(np.all(axes % rank))

    if node.op_type in _ELEMENTWISE:
        return all(is_batched(value) or broadcasts(value) for value in operands)
    if node.op_type == "Concat":
        return all(map(is_batched, operands)) and spares_batch(len(node.inputs), "axis")
    if not from_inputs.isdisjoint(operands[1:]):
        return False
    if node.op_type in ("Split", "Gather"):
        return spares_batch(len(node.inputs), "axis")
    if node.op_type in ("Slice", "Squeeze", "Unsqueeze"):
        return spares_batch(3 if node.op_type == "Slice" else 1, "axes")
    if node.op_type == "Reshape":
        target, before, after = constant(operands[-1]), shapes[operands[0].name][1:], result[1:]
        same_rows = -1 not in (*before, *after) and np.prod(before) == np.prod(after)
        return bool(same_rows) and target is not None and target[0] in (0, -1)
    return False
