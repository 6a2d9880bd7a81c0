"""Compute a quantised convolution in integers although its result is not quantised.

ONNX Runtime would run it in floats. Rounding its result as well would cost accuracy.
"""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import Builder, constant, input_at, is_op, producer_of, replace_node
from deployrt.graph.quantised import constant_levels, steps_of


def make_convs_integer(model: ir.Model) -> None:
    for node in list(model.graph):
        if is_op(node, "Conv") and not _is_quantised_next(node.outputs[0]):
            _make_integer(model, node)


def _is_quantised_next(value: ir.Value) -> bool:
    return [reader.op_type for reader in value.consumers()] == ["QuantizeLinear"]


def _make_integer(model: ir.Model, node: ir.Node) -> None:
    data, filters = producer_of(node.inputs[0]), producer_of(node.inputs[1])
    if not (data and filters and all(is_op(one, "DequantizeLinear") for one in (data, filters))):
        return
    of_data, of_filters, levels = steps_of(data), steps_of(filters), constant_levels(filters)
    if of_data is None or of_filters is None or levels is None or levels.dtype != np.int8:
        return
    if of_data.zero.dtype != np.uint8 or of_data.scale.size > 1 or of_filters.zero.any():
        return
    scale = of_filters.shaped(levels.ndim)[0]
    # A product for each channel of a depthwise convolution is slower than floats.
    if scale.size != len(scale) or levels.shape[1] == 1:
        return
    build, by_channel = Builder(model, node), (-1, *[1] * (levels.ndim - 2))
    # Unsigned weights never saturate, and every version has a kernel for them.
    unsigned = (levels.astype(np.int16) + 128).astype(np.uint8)
    zeros = of_data.zero.reshape(()), np.uint8(128)
    total = build.node("ConvInteger", data.inputs[0], unsigned, *zeros)
    total.attributes.update(node.attributes)
    real = build.cast(total.outputs[0], ir.DataType.FLOAT)
    real = build("Mul", real, (scale * of_data.scale.item()).reshape(by_channel))
    if bias := input_at(node, 2):
        known = constant(bias)
        shaped = build.reshape(bias, *by_channel) if known is None else known.reshape(by_channel)
        real = build("Add", real, shaped)
    replace_node(model, node, real)
