"""Quantise only as TensorRT can: int8 around 0, with float biases and a pair for each reader."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import Builder, is_op, producer_of, replace_node, unsupported
from deployrt.graph.quantised import LAYERS, Steps, constant_levels, leads_to_layer, steps_of
from deployrt.graph.target import INT8_HAZARD_KEY

_LEVELS = 127
_EIGHT_BITS = (np.int8, np.uint8)


def make_symmetric(model: ir.Model) -> None:
    for node in [one for one in model.graph.all_nodes() if is_op(one, "DequantizeLinear")]:
        if (steps := steps_of(node)) is None:
            continue  # Such as FP8, which TensorRT judges for itself.
        if (levels := constant_levels(node)) is not None:
            _rewrite_constant(model, node, levels, steps)
        elif is_op(quantiser := producer_of(node.inputs[0]), "QuantizeLinear"):
            assert quantiser is not None
            _rewrite_activation(model, quantiser, node, steps)


def _rewrite_constant(model: ir.Model, node: ir.Node, levels: np.ndarray, steps: Steps) -> None:
    """TensorRT 8 wants float weights in front of a quantiser, and later versions take them too."""
    build, (scale, zero) = Builder(model, node), steps.shaped(levels.ndim)
    real = ((levels - zero) * scale).astype(np.float32)
    value, uses = build.constant(real, "real"), list(node.outputs[0].uses())
    if levels.dtype in _EIGHT_BITS and all(is_op(n, *LAYERS) and at == 1 for n, at in uses):
        within = tuple(axis for axis, size in enumerate(scale.shape) if size == 1)
        spread = np.abs(levels - zero).max(within).reshape(steps.scale.shape)
        wider = np.where(spread > _LEVELS + 1, spread / _LEVELS, 1)
        for layer, index in uses:
            layer.replace_input_with(index, _pair(build, value, steps.scale * wider, steps.axis))
            # TensorRT 8 reads a kernel's size only from constant weights.
            if is_op(layer, "Conv", "ConvTranspose"):
                layer.attributes["kernel_shape"] = ir.AttrInt64s("kernel_shape", real.shape[2:])
    replace_node(model, node, value)


def _rewrite_activation(model: ir.Model, quantiser: ir.Node, node: ir.Node, steps: Steps) -> None:
    first = steps_of(quantiser)
    if first is None or steps.scale.size > 1 or not np.array_equal(first.scale, steps.scale):
        raise unsupported(node, "has a scale for each channel, or another than its quantiser's")
    limits, zero, scale = np.iinfo(steps.zero.dtype), steps.zero.item(), steps.scale.item()
    low, high = limits.min - zero, limits.max - zero
    build, real = Builder(model, node), quantiser.inputs[0]
    assert real is not None
    uses = list(node.outputs[0].uses())
    if low == -_LEVELS - 1:
        for_the_rest = _pair(build, real, np.array(scale), 0)
    else:
        # Quantisers drop a Relu or Clip whose work the range does.
        for_the_rest = build("Clip", real, low * scale, high * scale)
        real = for_the_rest if low else build("Relu", real)
        scale *= max(-low, high) / _LEVELS
        # Only layers gain by coarser levels, and 8.5 has no kernel for a HardSwish made of them.
        if uses := [use for use in uses if leads_to_layer(use.node)]:
            model.metadata_props[INT8_HAZARD_KEY] = "coarser"
    for reader, index in uses:
        reader.replace_input_with(index, _pair(build, real, np.array(scale), 0))
    replace_node(model, node, for_the_rest)


def _pair(build: Builder, real: ir.Value, scale: np.ndarray, axis: int) -> ir.Value:
    along = {"axis": axis} if scale.size > 1 else {}
    scale = scale.astype(np.float32).reshape(-1 if along else ())
    zero = np.zeros(scale.shape, np.int8)
    levels = build("QuantizeLinear", real, scale, zero, **along)
    return build("DequantizeLinear", levels, scale, zero, **along)
