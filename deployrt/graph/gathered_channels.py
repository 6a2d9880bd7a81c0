"""Hide from OpenVINO each Gather that only reorders an axis.

It folds one that reorders channels into the next convolution's weights, but in the inverse order,
even across activations and transpositions. Indices with a second axis escape that.
"""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import Builder, attribute, constant, is_op, replace_node, sizes


def hide_reordering_gathers(model: ir.Model) -> bool:
    gathers = [node for node in model.graph.all_nodes() if is_op(node, "Gather")]
    return sum(_hide(model, node) for node in gathers) > 0


def _hide(model: ir.Model, node: ir.Node) -> bool:
    indices, shape = constant(node.inputs[1]), sizes(node.inputs[0])
    if indices is None or indices.ndim != 1 or indices.size < 3 or (shape and len(shape) < 3):
        return False
    axis, order = attribute(node, "axis", 0), indices % indices.size
    is_whole = len(np.unique(order)) == len(order) and (
        not shape or shape[axis] in (-1, len(order))
    )
    if not is_whole or (np.argsort(order) == order).all():  # BGR to RGB is its own inverse.
        return False
    build = Builder(model, node)
    gathered = build("Gather", node.inputs[0], indices[None], axis=axis)
    replace_node(model, node, build.along("Squeeze", gathered, [axis - (axis < 0)]))
    return True
