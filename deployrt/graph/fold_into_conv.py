"""Fold batch normalisation and per-channel arithmetic into the convolution before them."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import (
    Builder,
    attribute,
    constant,
    constant_tensor,
    input_at,
    is_op,
    lazy_tensor,
    replace_node,
    set_input,
)

Affine = tuple[np.ndarray, np.ndarray]  # A scale and a shift for each channel.


def fold_into_conv(model: ir.Model) -> bool:
    convolutions = [node for node in model.graph if is_op(node, "Conv")]
    return sum(_fold_followers(model, conv) for conv in convolutions) > 0


def _fold_followers(model: ir.Model, conv: ir.Node) -> bool:
    weight = constant_tensor(input_at(conv, 1))
    if weight is None or weight.dtype != ir.DataType.FLOAT or len(weight.shape) < 3:
        return False
    shape = tuple(weight.shape.numpy())
    bias = np.zeros(shape[0]) if input_at(conv, 2) is None else constant(conv.inputs[2])
    if bias is None or bias.shape != shape[:1]:
        return False

    result, scale, changed = conv.outputs[0], np.ones(shape[0]), False
    while len(result.uses()) == 1 and not result.is_graph_output():
        follower = result.consumers()[0]
        with np.errstate(all="ignore"):
            step = as_affine(follower, result, shape[0], len(shape))
        if follower.graph is not conv.graph or step is None or not np.isfinite(step).all():
            break
        scale, bias, changed = scale * step[0], bias * step[0] + step[1], True
        replace_node(model, follower, result)
    if not changed:
        return False

    build = Builder(model, conv)
    set_input(conv, 2, build.constant(bias.astype(np.float32), "bias"))
    if (scale != 1).any():
        factors = scale.astype(np.float32).reshape(-1, *[1] * (len(shape) - 1))
        scaled = lazy_tensor(lambda: weight.numpy() * factors, weight.dtype, shape)
        set_input(conv, 1, build.constant(scaled, "weight"))
    return True


def as_affine(node: ir.Node, source: ir.Value, channels: int, rank: int) -> Affine | None:
    if is_op(node, "BatchNormalization"):
        return _batch_norm(node, channels)
    if not is_op(node, "Add", "Sub", "Mul", "Div") or len(node.inputs) != 2 or node.attributes:
        return None
    comes_first = node.inputs[0] is source
    operand = constant_tensor(node.inputs[1 if comes_first else 0])
    if operand is None or len(operand.shape) > rank:
        return None
    aligned = (1,) * (rank - len(operand.shape)) + tuple(operand.shape.numpy())
    if operand.size != aligned[1] or operand.size not in (1, channels):
        return None
    values = np.broadcast_to(operand.numpy().astype(np.float64).ravel(), channels)
    ones, zeros = np.ones(channels), np.zeros(channels)
    if node.op_type == "Add":
        return ones, values
    if node.op_type == "Sub":
        return (ones, -values) if comes_first else (-ones, values)
    if node.op_type == "Mul":
        return values, zeros
    return (1 / values, zeros) if comes_first else None


def _batch_norm(node: ir.Node, channels: int) -> Affine | None:
    arrays = [constant(value) for value in node.inputs[1:]]
    known = [a.astype(np.float64) for a in arrays if a is not None and a.shape == (channels,)]
    if len(known) != 4 or len(node.outputs) != 1 or attribute(node, "training_mode"):
        return None
    gain, shift, mean, variance = known
    scale = gain / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
    return scale, shift - mean * scale
