"""Arithmetic between tensors, and reductions."""

from __future__ import annotations

import functools

import numpy as np

from deployrt.formats.paddle.builder import GraphBuilder, Tensor
from deployrt.formats.paddle.operators.layout import reshape_to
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
    "reduce_prod": "ReduceProd",
    "reduce_sum": "ReduceSum",
    "reduce_all": "ReduceMin",
    "reduce_any": "ReduceMax",
}


@converts(*_ELEMENTWISE)
def elementwise(graph: GraphBuilder, op: Call) -> Tensor:
    return graph.add(_ELEMENTWISE[op.type], *operands(graph, op, op.dtype))


@converts("elementwise_mod", "elementwise_floordiv")
def divide_whole(graph: GraphBuilder, op: Call) -> Tensor:
    """As in Python, the quotient is rounded down and the remainder has the divisor's sign."""
    x, y = operands(graph, op, op.dtype)
    is_remainder = op.type == "elementwise_mod"
    if x.constant is not None and y.constant is not None:  # Sizes stay known.
        return graph.constant((np.mod if is_remainder else np.floor_divide)(x.constant, y.constant))
    if op.dtype.kind == "f":
        quotient = graph.add("Floor", graph.add("Div", x, y))
        return graph.add("Sub", x, graph.add("Mul", quotient, y)) if is_remainder else quotient
    remainder = graph.add("Mod", x, y)
    return remainder if is_remainder else graph.add("Div", graph.add("Sub", x, remainder), y)


def operands(graph: GraphBuilder, op: Call, dtype: np.dtype) -> tuple[Tensor, Tensor]:
    """X and Y, ready for ONNX's broadcasting."""
    x, y = graph.cast(op["X"], dtype), graph.cast(op["Y"], dtype)
    axis = op.get("axis", -1)
    if axis >= 0:  # The operand of lower rank lines up with this axis, not with the last ones.
        rank = max(x.rank, y.rank)
        x, y = (_with_trailing_axes(graph, each, rank - axis) for each in (x, y))
    if x.shape == y.shape and None not in x.shape:  # Broadcasting does the work of a fill.
        x, y = (x.filled_with, y) if x.filled_with else (x, y.filled_with or y)
    return x, y


def _with_trailing_axes(graph: GraphBuilder, x: Tensor, rank: int) -> Tensor:
    if x.rank == 0 or x.rank >= rank:
        return x
    return graph.add("Unsqueeze", x, graph.vector(range(x.rank, rank)))


@converts("sum")
def add_all(graph: GraphBuilder, op: Call) -> Tensor:
    return functools.reduce(functools.partial(graph.add, "Add"), op.inputs["X"])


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


@converts("matmul_v2", "matmul", "bmm")
def matmul(graph: GraphBuilder, op: Call) -> Tensor:
    def operand(slot: str) -> Tensor:
        x = op[slot]
        if x.rank < 2 or not op.get(f"trans_{slot.lower()}", op.get(f"transpose_{slot}", False)):
            return x
        return graph.add("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])

    product, alpha = graph.add("MatMul", operand("X"), operand("Y")), op.get("alpha", 1)
    return product if alpha == 1 else graph.add("Mul", product, graph.constant(alpha, op.dtype))


@converts("mul")
def flat_matmul(graph: GraphBuilder, op: Call) -> Tensor:
    """The fully connected layer of Paddle 1."""
    x, y = op["X"], op["Y"]
    if y.rank != 2:
        raise ValueError(f"its weights have {y.rank} axes, not 2")
    rows = graph.shape(x)[: op.get("x_num_col_dims", 1)]
    return graph.add("MatMul", reshape_to(graph, x, [*rows, graph.size(y, 0)]), y)


@converts("einsum")
def einsum(graph: GraphBuilder, op: Call) -> Tensor:
    unknown = [None] * len(op.declared[0].shape)
    equation = op.attributes["equation"]
    return graph.add("Einsum", *op.inputs["Operands"], equation=equation, result_shape=unknown)


@converts("cumsum")
def cumulative_sum(graph: GraphBuilder, op: Call) -> Tensor:
    x = reshape_to(graph, op["X"], [-1]) if op.get("flatten", False) else op["X"]
    axis = graph.constant(op.axis(graph, x.rank, default=-1), np.int32)
    exclusive, reverse = (int(op.get(name, False)) for name in ("exclusive", "reverse"))
    return graph.add("CumSum", graph.cast(x, op.dtype), axis, exclusive=exclusive, reverse=reverse)


@converts(*_REDUCTIONS)
def reduce(graph: GraphBuilder, op: Call) -> Tensor:
    x = graph.cast(op["X"], op.dtype)
    if x.dtype == bool:  # ONNX reduces only numbers.
        x = graph.cast(x, np.int32)
    given = [] if op.get("reduce_all", False) else op.ints(graph, "dim")
    axes = [positive_axis(axis, x.rank) for axis in given or range(x.rank)]
    keep = int(op.get("keep_dim", False))
    if not axes:
        return graph.cast(x, op.dtype)
    if op.type == "reduce_sum":
        return graph.add("ReduceSum", x, graph.vector(axes), keepdims=keep)
    return graph.cast(graph.add(_REDUCTIONS[op.type], x, axes=axes, keepdims=keep), op.dtype)
