"""Have the biases of quantised convolutions with no padding take their input's zero point away.

With a zero point, OpenVINO falls back to AMX kernels that take up to three times as long.
"""

from __future__ import annotations

from typing import cast

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import (
    Builder,
    attribute,
    constant,
    input_at,
    is_op,
    producer_of,
    set_input,
)
from deployrt.graph.quantised import constant_levels, steps_of


def fold_zero_points(model: ir.Model) -> None:
    for node in [one for one in model.graph if is_op(one, "DequantizeLinear")]:
        steps, real = steps_of(node), node.outputs[0]
        if steps is None or steps.zero.dtype != np.uint8 or steps.zero.size > 1:
            continue
        shift = steps.zero.item() * steps.scale.item()
        biases = {conv: _bias_for(conv, shift) if at == 0 else None for conv, at in real.uses()}
        if not shift or real.is_graph_output() or any(one is None for one in biases.values()):
            continue
        set_input(node, 2, Builder(model, node).constant(np.zeros_like(steps.zero), "zero_point"))
        for conv, bias in biases.items():
            set_input(conv, 2, Builder(model, conv).constant(bias, "bias"))


def _bias_for(conv: ir.Node, shift: float) -> np.ndarray | None:
    """That with which an input that is larger by ``shift`` gives the same result, if any does."""
    is_padded = any(attribute(conv, "pads", ())) or "SAME" in attribute(conv, "auto_pad", "")
    if not is_op(conv, "Conv") or is_padded:
        return None
    filters, bias = _real_values(conv.inputs[1]), _real_values(given := input_at(conv, 2))
    if filters is None or (bias is None and given is not None):
        return None
    sums = filters.reshape(len(filters), -1).sum(1, np.float64)
    return cast(np.ndarray, ((0 if bias is None else bias) - shift * sums).astype(np.float32))


def _real_values(value: ir.Value | None) -> np.ndarray | None:
    node = producer_of(value)
    if node is None or not is_op(node, "DequantizeLinear"):
        return constant(value)
    levels, steps = constant_levels(node), steps_of(node)
    if levels is None or steps is None:
        return None
    scale, zero = steps.shaped(levels.ndim)
    return cast(np.ndarray, (levels - zero) * scale)
