"""Operators that find elements by rank, or fetch them by index."""

from __future__ import annotations

import numpy as np

from deployrt.formats.paddle.builder import GraphBuilder, Size, Tensor
from deployrt.formats.paddle.operators.layout import reshape_to
from deployrt.formats.paddle.operators.registry import Call, converts, positive_axis


@converts("arg_max", "arg_min")
def arg_extreme(graph: GraphBuilder, op: Call) -> Tensor:
    x, keep = op["X"], int(op.get("keepdims", False))
    operator = "ArgMax" if op.type == "arg_max" else "ArgMin"
    if op.get("flatten", False):
        place = graph.add(operator, reshape_to(graph, x, [-1]), keepdims=0)
        place = reshape_to(graph, place, [1] * len(op.declared[0].shape))
    else:
        place = graph.add(operator, x, axis=op.axis(graph, x.rank), keepdims=keep)
    return graph.cast(place, op.dtype)


@converts("top_k_v2", "top_k", outputs="Out Indices")
def top_k(graph: GraphBuilder, op: Call) -> list[Tensor]:
    (count,) = op.sizes(graph, "k", "K")
    return _ranked(graph, op, count, op.get("largest", True))


@converts("argsort", outputs="Out Indices")
def sort(graph: GraphBuilder, op: Call) -> list[Tensor]:
    return _ranked(graph, op, graph.size(op["X"], op.get("axis", -1)), op.get("descending", False))


def _ranked(graph: GraphBuilder, op: Call, count: Size, largest: bool) -> list[Tensor]:
    x = op["X"]
    axis = op.axis(graph, x.rank, default=-1)
    shape = [*x.shape[:axis], *graph.dims([count]), *x.shape[axis + 1 :]]
    attributes = {"axis": axis, "largest": int(largest)}
    return graph.add_many("TopK", [x, graph.vector([count])], 2, attributes, shape)


@converts("gather", "index_select")
def gather(graph: GraphBuilder, op: Call) -> Tensor:
    x, index = op["X"], op["Index"]
    if index.rank > 1:  # A column.
        index = reshape_to(graph, index, [-1])
    axis = op.axis(graph, x.rank, "Axis", default=op.get("dim", 0))
    return graph.add("Gather", x, index, axis=axis)


@converts("gather_nd")
def gather_nd(graph: GraphBuilder, op: Call) -> Tensor:
    return graph.add("GatherND", op["X"], graph.cast(op["Index"], np.int64))


@converts("index_sample")
def index_sample(graph: GraphBuilder, op: Call) -> Tensor:
    return graph.add("GatherElements", op["X"], op["Index"], axis=1)


@converts("take_along_axis", outputs="Result")
def take_along_axis(graph: GraphBuilder, op: Call) -> Tensor:
    axis = positive_axis(op.attributes["Axis"], op["Input"].rank)
    return graph.add("GatherElements", op["Input"], op["Index"], axis=axis)


@converts("lookup_table_v2")
def embedding(graph: GraphBuilder, op: Call) -> Tensor:
    ids, padding = op["Ids"], op.get("padding_idx", -1)
    rows = graph.add("Gather", op["W"], ids)
    if padding < 0:
        return rows
    is_padding = graph.add("Equal", ids, graph.constant(padding, ids.dtype))
    is_padding = graph.add("Unsqueeze", is_padding, graph.vector([-1]))
    return graph.add("Where", is_padding, graph.constant(0, op.dtype), rows)
