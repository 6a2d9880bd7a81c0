"""Cut GatherElements' data down to its indices on the other axes, as OpenVINO demands.

It does so by Gather, as OpenVINO takes a Slice from 0 there for needless, drops it, and then fails.
"""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import Builder, attribute, constant, input_at, is_op, producer_of, sizes


def trim_gathered_data(model: ir.Model) -> bool:
    gathers = [node for node in model.graph.all_nodes() if is_op(node, "GatherElements")]
    return sum(_trim(model, node) for node in gathers) > 0


def _trim(model: ir.Model, node: ir.Node) -> bool:
    data = whole = _before_slice_from_zero(node.inputs[0])
    lengths, used = sizes(whole) or (), sizes(node.inputs[1]) or ()
    along, own = attribute(node, "axis", 0), sizes(node.inputs[0]) or ()
    if not lengths or len(own) != len(lengths) or own[along] != lengths[along]:
        return False
    for axis, (length, count) in enumerate(zip(lengths, used, strict=False)):
        if 0 < count < length and axis != along % len(lengths):
            data = Builder(model, node)("Gather", data, np.arange(count), axis=axis)
    if data is not whole:
        node.replace_input_with(0, data)
    return data is not whole


def _before_slice_from_zero(value: ir.Value | None) -> ir.Value | None:
    node = producer_of(value)
    if node is None or not is_op(node, "Slice"):
        return value
    starts = constant(input_at(node, 1))
    steps = 1 if input_at(node, 4) is None else constant(node.inputs[4])
    return node.inputs[0] if np.all(starts == 0) and np.all(steps == 1) else value
