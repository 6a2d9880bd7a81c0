"""Normalisation layers, and norms."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from deployrt.formats.paddle.builder import GraphBuilder, Size, Tensor
from deployrt.formats.paddle.operators.layers import in_any_layout
from deployrt.formats.paddle.operators.layout import reshape_to
from deployrt.formats.paddle.operators.registry import Call, converts, positive_axis


@converts("batch_norm", "sync_batch_norm", outputs="Y")
@in_any_layout("X", "data_layout")
def batch_norm(graph: GraphBuilder, op: Call) -> Tensor:
    if op.get("trainable_statistics", False) and not op.get("use_global_stats", False):
        raise ValueError("it normalises by the statistics of each batch")
    x, mean = op["X"], op["Mean"]
    (channels,) = mean.shape
    if not isinstance(channels, int) or x.shape[1] not in (channels, None):
        raise ValueError(f"it has statistics for {channels} channels, not {x.shape[1]}")
    scale, bias = (
        op[slot] if slot in op.inputs else graph.constant(np.full(channels, default, mean.dtype))
        for slot, default in (("Scale", 1), ("Bias", 0))
    )
    epsilon = float(op.get("epsilon", 1e-5))
    return graph.add("BatchNormalization", x, scale, bias, mean, op["Variance"], epsilon=epsilon)


@converts("layer_norm", outputs="Y")
def layer_norm(graph: GraphBuilder, op: Call) -> Tensor:
    """Written out in the form that the runtimes fuse again."""
    x = op["X"]
    first = positive_axis(op.get("begin_norm_axis", 1), x.rank)
    axes = list(range(first - x.rank, 0))
    centred = graph.add("Sub", x, graph.add("ReduceMean", x, axes=axes))
    squares = graph.add("Pow", centred, graph.constant(2, x.dtype))
    variance = graph.add("ReduceMean", squares, axes=axes)
    padded = graph.add("Add", variance, graph.constant(op.get("epsilon", 1e-5), x.dtype))
    unit = graph.add("Div", centred, graph.add("Sqrt", padded))
    return _scaled(graph, op, unit, [-1] if len(axes) == 1 else graph.shape(x)[first:])


@converts("group_norm", "instance_norm", outputs="Y")
@in_any_layout("X", "data_layout")
def group_norm(graph: GraphBuilder, op: Call) -> Tensor:
    x = op["X"]
    groups = op.attributes["groups"] if op.type == "group_norm" else x.shape[1]
    if not isinstance(groups, int):
        raise ValueError("its channels are known only at run time")
    grouped = reshape_to(graph, x, [graph.size(x, 0), groups, -1])
    ones, zeros = (graph.constant(np.full(groups, fill, x.dtype)) for fill in (1, 0))
    epsilon = float(op.get("epsilon", 1e-5))
    unit = graph.add("InstanceNormalization", grouped, ones, zeros, epsilon=epsilon)
    unit = graph.add("Reshape", unit, graph.add("Shape", x), result_shape=x.shape)
    return _scaled(graph, op, unit, [-1] + [1] * (x.rank - 2))


@converts("affine_channel")
@in_any_layout("X", "data_layout")
def affine_channel(graph: GraphBuilder, op: Call) -> Tensor:
    return _scaled(graph, op, op["X"], [-1] + [1] * (op["X"].rank - 2))


def _scaled(graph: GraphBuilder, op: Call, x: Tensor, shape: Sequence[Size]) -> Tensor:
    for operator, slot in (("Mul", "Scale"), ("Add", "Bias")):
        for weight in op.override(slot):
            laid_out = reshape_to(graph, weight, shape) if len(shape) > 1 else weight
            x = graph.add(operator, x, laid_out)
    return x


@converts("p_norm")
def p_norm(graph: GraphBuilder, op: Call) -> Tensor:
    x, order, keep = op["X"], op.get("porder", 2), int(op.get("keepdim", False))
    whole = op.get("asvector", False)
    axes = list(range(x.rank)) if whole else [positive_axis(op.get("axis", -1), x.rank)]
    if math.isinf(order):
        extreme = "ReduceMax" if order > 0 else "ReduceMin"
        return graph.add(extreme, graph.add("Abs", x), axes=axes, keepdims=keep)
    if order == 0:
        raise ValueError("its order is 0")
    powers = graph.add("Pow", graph.add("Abs", x), graph.constant(order, x.dtype))
    total = graph.add("ReduceSum", powers, graph.vector(axes), keepdims=keep)
    if order == 2:
        return graph.add("Sqrt", total)
    return graph.add("Pow", total, graph.constant(1 / order, x.dtype))
