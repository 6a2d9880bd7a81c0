"""Give each part of a quantised convolution that is split a convolution of its own.

With channels last a Split copies, in floats. Without it, a part is quantised as it is made.
"""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import (
    Builder,
    attribute,
    constant,
    input_at,
    is_op,
    producer_of,
    replace_node,
    sizes,
)
from deployrt.graph.quantised import constant_levels, is_quantised_layer, steps_of
from deployrt.graph.target import FURTHER_PART


def split_quantised_convs(model: ir.Model) -> None:
    for node in [one for one in model.graph if is_op(one, "Split")]:
        if attribute(node, "axis", 0) == 1 and (conv := _conv_before_silu(node.inputs[0])):
            _split(model, conv, node)


def _conv_before_silu(value: ir.Value | None) -> ir.Node | None:
    """None if anything else reads its result."""
    product = producer_of(value)
    if value is None or product is None or not is_op(product, "Mul") or not _has_uses(value, 1):
        return None
    raw, gate = product.inputs
    conv, sigmoid = producer_of(raw), producer_of(gate)
    if not (conv and sigmoid and is_op(conv, "Conv") and is_op(sigmoid, "Sigmoid")):
        return None
    is_silu = sigmoid.inputs[0] is raw and _has_uses(conv.outputs[0], 2)
    return conv if is_silu and _has_uses(sigmoid.outputs[0], 1) else None


def _has_uses(value: ir.Value, count: int) -> bool:
    return len(value.uses()) == count and not value.is_graph_output()


def _split(model: ir.Model, conv: ir.Node, split: ir.Node) -> None:
    filters, bias = producer_of(conv.inputs[1]), constant(input_at(conv, 2))
    if filters is None or not is_op(filters, "DequantizeLinear") or not is_quantised_layer(conv):
        return
    levels, steps = constant_levels(filters), steps_of(filters)
    widths = [(sizes(part) or (-1, -1))[1] for part in split.outputs]
    if levels is None or steps is None or bias is None or min(widths) < 1:
        return
    if attribute(conv, "group", 1) != 1 or steps.axis != 0 or steps.scale.size != len(levels):
        return
    build, ends = Builder(model, split), np.cumsum(widths)[:-1]
    results: list[ir.Value] = []
    parts = (np.split(one, ends) for one in (bias, levels, steps.scale, steps.zero))
    for own_bias, *weights in zip(*parts, strict=True):
        filter_values = build("DequantizeLinear", *weights, axis=0)
        named = Builder(model, split, f"{conv.name}{FURTHER_PART}" if results else "")
        part = named.node("Conv", conv.inputs[0], filter_values, own_bias)
        part.attributes.update(conv.attributes)
        results.append(build("Mul", part.outputs[0], build("Sigmoid", part.outputs[0])))
    replace_node(model, split, *results)
