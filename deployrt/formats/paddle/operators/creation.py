"""Operators that make a tensor from attributes or shapes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from deployrt.formats.paddle.builder import GraphBuilder, Size, Tensor
from deployrt.formats.paddle.operators.layout import broadcast_to, reshape_to
from deployrt.formats.paddle.operators.registry import Call, converts

_FLOAT = np.dtype(np.float32)
_VALUE_LISTS = (
    "values",
    "fp32_values",
    "fp64_values",
    "int32_values",
    "int64_values",
    "bool_values",
)


@converts("assign", "share_data")
def assign(graph: GraphBuilder, op: Call) -> Tensor:
    return op["X"]


@converts("assign_value")
def assign_value(graph: GraphBuilder, op: Call) -> Tensor:
    values: list[float] = next(filter(None, (op.get(name, None) for name in _VALUE_LISTS)), [])
    return graph.constant(np.array(values, op.dtype).reshape(op.get("shape", [len(values)])))


@converts("shape")
def shape(graph: GraphBuilder, op: Call) -> Tensor:
    x = op["Input"]
    return graph.cast(graph.vector(graph.shape(x)), op.dtype)


@converts("fill_constant")
def fill_constant(graph: GraphBuilder, op: Call) -> Tensor:
    return _fill(graph, op, op.sizes(graph, "shape", "ShapeTensor", "ShapeTensorList"))


@converts("fill_any_like")
def fill_like(graph: GraphBuilder, op: Call) -> Tensor:
    return _fill(graph, op, graph.shape(op["X"]))


@converts("fill_constant_batch_size_like")
def fill_batch_like(graph: GraphBuilder, op: Call) -> Tensor:
    sizes = op.sizes(graph, "shape")
    sizes[op.get("output_dim_idx", 0)] = graph.size(op["Input"], op.get("input_dim_idx", 0))
    return _fill(graph, op, sizes)


def _fill(graph: GraphBuilder, op: Call, sizes: Sequence[Size]) -> Tensor:
    exact = op.get("str_value", "")  # The value attribute is only a float32.
    if exact and not op.override("ValueTensor"):
        number = int(exact) if exact.lstrip("-").isdecimal() else float(exact)
        value = graph.constant(np.array(number).astype(op.dtype))
    else:
        value = op.scalar(graph, op.dtype, "value", "ValueTensor")
    if value.constant is not None and all(size == 1 for size in sizes):
        return graph.constant(value.constant.reshape([1] * len(sizes)))
    filled = broadcast_to(graph, value, sizes)
    filled.filled_with = value
    return filled


@converts("range")
def arange(graph: GraphBuilder, op: Call) -> Tensor:
    start, end, step = (op.scalar(graph, op.dtype, slot) for slot in ("Start", "End", "Step"))
    if step.constant is not None and step.constant == 0:
        raise ValueError("its step is 0")
    return graph.add("Range", start, end, step)


@converts("meshgrid")
def meshgrid(graph: GraphBuilder, op: Call) -> list[Tensor]:
    vectors = op.inputs["X"]
    sizes = [graph.size(vector, 0) for vector in vectors]
    grids = []
    for axis, vector in enumerate(vectors):
        along_axis = [size if index == axis else 1 for index, size in enumerate(sizes)]
        grids.append(broadcast_to(graph, reshape_to(graph, vector, along_axis), sizes))
    return grids


@converts("linspace")
def linspace(graph: GraphBuilder, op: Call) -> Tensor:
    (count,) = op.sizes(graph, "Num")
    start, stop, number = (op.scalar(graph, _FLOAT, slot) for slot in ("Start", "Stop", "Num"))
    one = graph.constant(1, _FLOAT)
    gaps = graph.add("Max", graph.add("Sub", number, one), one)
    step = graph.add("Div", graph.add("Sub", stop, start), gaps)
    offsets = graph.add("Mul", graph.cast(graph.indices(count), _FLOAT), step)
    return graph.cast(graph.add("Add", offsets, start), op.dtype)


@converts("size")
def count_elements(graph: GraphBuilder, op: Call) -> Tensor:
    return graph.add("ReduceProd", graph.vector([1, *graph.shape(op["Input"])]), keepdims=0)


@converts("one_hot_v2")
def one_hot(graph: GraphBuilder, op: Call) -> Tensor:
    (depth,) = op.sizes(graph, "depth", "depth_tensor")
    labels = graph.add("Unsqueeze", graph.cast(op["X"], np.int64), graph.vector([-1]))
    return graph.cast(graph.add("Equal", labels, graph.indices(depth)), op.dtype)
