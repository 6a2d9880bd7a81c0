"""Arithmetic between tensors, and reductions."""

from __future__ import annotations

import numpy as np

from deployrt.formats.paddle.builder import GraphBuilder, Tensor
from deployrt.formats.paddle.operators.registry import Call, converts, positive_axis

_ELEMENTWISE = {
    "elementwise_add": "Add",
    "elementwise_sub": "Sub",
    "elementwise_mul": "Mul",
    "elementwise_div": "Div",
    "elementwise_pow": "Pow",
    "elementwise_max": "Max",
    "elementwise_min": "Min",
}
_REDUCTIONS = {
    "reduce_mean": "ReduceMean",
    "reduce_max": "ReduceMax",
    "reduce_min": "ReduceMin",
    "reduce_sum": "ReduceSum",
}


@converts(*_ELEMENTWISE)
def elementwise(graph: GraphBuilder, op: Call) -> Tensor:
    x, y = graph.cast(op["X"], op.dtype), graph.cast(op["Y"], op.dtype)
    axis = op.get("axis", -1)
    if axis >= 0:  # The operand of lower rank lines up with this axis, not with the last ones.
        rank = max(x.rank, y.rank)
        x, y = (_with_trailing_axes(graph, each, rank - axis) for each in (x, y))
    if x.shape == y.shape and None not in x.shape:  # Broadcasting does the work of a fill.
        x, y = (x.filled_with, y) if x.filled_with else (x, y.filled_with or y)
    return graph.add(_ELEMENTWISE[op.type], x, y)


def _with_trailing_axes(graph: GraphBuilder, x: Tensor, rank: int) -> Tensor:
    if x.rank == 0 or x.rank >= rank:
        return x
    return graph.add("Unsqueeze", x, graph.vector(range(x.rank, rank)))


@converts("scale")
def scale(graph: GraphBuilder, op: Call) -> Tensor:
    x = op["X"]
    dtype = x.dtype
    factor = op.scalar(graph, dtype, "scale", "ScaleTensor")
    bias = graph.constant(np.array(op.get("bias", 0)).astype(dtype))
    steps = [("Mul", factor, 1), ("Add", bias, 0)]
    for operator, operand, neutral in steps if op.get("bias_after_scale", True) else steps[::-1]:
        if operand.constant is None or operand.constant != neutral:
            x = graph.add(operator, x, operand)
    return x


@converts("pow")
def power(graph: GraphBuilder, op: Call) -> Tensor:
    return graph.add("Pow", op["X"], op.scalar(graph, op.dtype, "factor", "FactorTensor"))


@converts("clip")
def clip(graph: GraphBuilder, op: Call) -> Tensor:
    low, high = op.scalar(graph, op.dtype, "min", "Min"), op.scalar(graph, op.dtype, "max", "Max")
    if low.constant is None or high.constant is None:  # TensorRT's Clip takes only constants.
        return graph.add("Min", graph.add("Max", op["X"], low), high)
    return graph.add("Clip", op["X"], low, high)


@converts("cast")
def cast(graph: GraphBuilder, op: Call) -> Tensor:
    return graph.cast(op["X"], op.dtype)


@converts("matmul_v2", "matmul")
def matmul(graph: GraphBuilder, op: Call) -> Tensor:
    def operand(slot: str) -> Tensor:
        x = op[slot]
        if x.rank < 2 or not op.get(f"trans_{slot.lower()}", op.get(f"transpose_{slot}", False)):
            return x
        return graph.add("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])

    product, alpha = graph.add("MatMul", operand("X"), operand("Y")), op.get("alpha", 1)
    return product if alpha == 1 else graph.add("Mul", product, graph.constant(alpha, op.dtype))


@converts(*_REDUCTIONS)
def reduce(graph: GraphBuilder, op: Call) -> Tensor:
    x = graph.cast(op["X"], op.dtype)
    given = [] if op.get("reduce_all", False) else op.ints(graph, "dim")
    axes = [positive_axis(axis, x.rank) for axis in given or range(x.rank)]
    keep = int(op.get("keep_dim", False))
    if not axes:
        return x
    if op.type == "reduce_sum":
        return graph.add("ReduceSum", x, graph.vector(axes), keepdims=keep)
    return graph.add(_REDUCTIONS[op.type], x, axes=axes, keepdims=keep)
