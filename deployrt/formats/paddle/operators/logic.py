"""Comparisons, and operators on truth values."""

from __future__ import annotations

import numpy as np

from deployrt.formats.paddle.builder import GraphBuilder, Tensor
from deployrt.formats.paddle.operators.arithmetic import operands
from deployrt.formats.paddle.operators.registry import Call, converts

_COMPARISONS = {
    "equal": "Equal",
    "not_equal": "Equal",
    "less_than": "Less",
    "less_equal": "Less",
    "greater_than": "Greater",
    "greater_equal": "Greater",
}
_CONNECTIVES = {
    f"{kind}_{name}": name.title()
    for kind in ("logical", "bitwise")
    for name in ("and", "or", "xor", "not")
}


@converts(*_COMPARISONS)
def compare(graph: GraphBuilder, op: Call) -> Tensor:
    types = [op[slot].dtype for slot in "XY"]
    floats = [each for each in types if each.kind == "f"]
    common = np.result_type(*floats) if floats else np.result_type(*types, np.int32)
    x, y = operands(graph, op, common)
    result = graph.add(_COMPARISONS[op.type], x, y)
    if op.type in ("less_equal", "greater_equal"):
        return graph.add("Or", result, graph.add("Equal", x, y))
    return graph.add("Not", result) if op.type == "not_equal" else result


@converts(*_CONNECTIVES)
def connect(graph: GraphBuilder, op: Call) -> Tensor:
    if op.dtype != bool:
        raise ValueError(f"it works on the bits of {op.dtype} numbers")
    truths = (graph.cast(x, bool) for x in op.override("X") + op.override("Y"))
    return graph.add(_CONNECTIVES[op.type], *truths)


@converts("where")
def where(graph: GraphBuilder, op: Call) -> Tensor:
    dtype = np.dtype(np.int32) if op.dtype == bool else op.dtype  # ONNX Runtime takes no bools.
    chosen = graph.add("Where", op["Condition"], *operands(graph, op, dtype))
    return graph.cast(chosen, op.dtype)


@converts("tril_triu", "tril", "triu")
def triangle(graph: GraphBuilder, op: Call) -> Tensor:
    x = op["X"]
    rows, columns = (graph.indices(graph.size(x, axis)) for axis in (-2, -1))
    distance = graph.add("Sub", columns, graph.add("Unsqueeze", rows, graph.vector([1])))
    side = "Greater" if op.get("lower", op.type == "tril") else "Less"
    outside = graph.add(side, distance, graph.constant(op.get("diagonal", 0), np.int64))
    return graph.add("Where", outside, graph.constant(0, x.dtype), x, result_shape=x.shape)
