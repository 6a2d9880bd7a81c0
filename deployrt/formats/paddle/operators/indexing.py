"""Operators that take, move or replace slices of a tensor."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from deployrt.formats.paddle.builder import Dim, GraphBuilder, Size, Tensor
from deployrt.formats.paddle.operators.creation import assign_value
from deployrt.formats.paddle.operators.layout import broadcast_to, reshape_to
from deployrt.formats.paddle.operators.registry import Call, converts, positive_axis

_BEFORE_START = -(2**31) + 1  # Fits TensorRT's 32-bit indices.


@converts("slice", "strided_slice")
def take_slice(graph: GraphBuilder, op: Call) -> Tensor:
    x = op["Input"]
    axes = [positive_axis(axis, x.rank) for axis in op.ints(graph, "axes")]
    starts = op.sizes(graph, "starts", "StartsTensor", "StartsTensorList")
    ends = op.sizes(graph, "ends", "EndsTensor", "EndsTensorList")
    steps = op.ints(graph, "strides", "StridesTensor", "StridesTensorList") or [1] * len(axes)
    dropped = [positive_axis(axis, x.rank) for axis in op.ints(graph, "decrease_axis")]
    # Going backwards, Paddle 2 writes -1 for no end.
    ends = [
        _BEFORE_START if end == -1 and by < 0 else end for end, by in zip(ends, steps, strict=True)
    ]

    known = x.sizes is not None or (x.constant is not None and x.dtype.kind == "i")
    if x.rank == 1 and known and isinstance(starts[0], int) and isinstance(ends[0], int):
        sizes = graph.sizes_in(x)[starts[0] : ends[0] : steps[0]]
        part = graph.cast(graph.vector(sizes), x.dtype)
        if not dropped:
            return part
        if part.constant is not None:
            return graph.constant(part.constant.reshape(()))
        scalar = graph.add("Squeeze", part, graph.vector([0]))
        scalar.sizes = sizes
        return scalar

    part = sliced(graph, x, axes, starts, ends, steps)
    return graph.add("Squeeze", part, graph.vector(dropped)) if dropped else part


def sliced(
    graph: GraphBuilder,
    x: Tensor,
    axes: Sequence[int],
    starts: Sequence[Size],
    ends: Sequence[Size],
    steps: Sequence[int],
) -> Tensor:
    dims: list[Dim] = list(x.shape)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        length, dims[axis] = dims[axis], None
        if step == 0:
            raise ValueError("its stride is 0")
        if isinstance(length, int) and isinstance(start, int) and isinstance(end, int):
            dims[axis] = len(range(length)[start:end:step])
    operands = map(graph.vector, (starts, ends, axes, steps))
    return graph.add("Slice", x, *operands, result_shape=dims)


@converts("flip")
def flip(graph: GraphBuilder, op: Call) -> Tensor:
    axes = [positive_axis(axis, op["X"].rank) for axis in op.ints(graph, "axis")]
    backwards = [-1] * len(axes)
    return sliced(graph, op["X"], axes, backwards, [_BEFORE_START] * len(axes), backwards)


@converts("split")
def split(graph: GraphBuilder, op: Call) -> list[Tensor]:
    x, count = op["X"], len(op.declared)
    axis = op.axis(graph, x.rank, "AxisTensor")
    sections, length = op.ints(graph, "sections", "SectionsTensorList"), x.shape[axis]
    if not sections and isinstance(length, int):
        sections = [length // count] * count
    if -1 in sections:
        if not isinstance(length, int):
            raise ValueError("the length of its last section is known only at run time")
        rest = length - sum(sections) - 1
        sections = [rest if section == -1 else section for section in sections]
    operands = [x, graph.vector(sections)] if sections else [x]
    return graph.add_many("Split", operands, count, {"axis": axis})


@converts("unbind")
@converts("unstack", outputs="Y")
def unstack(graph: GraphBuilder, op: Call) -> list[Tensor]:
    x = op["X"]
    axis, places = op.axis(graph, x.rank), range(len(op.declared))
    return [graph.add("Gather", x, graph.constant(at, np.int64), axis=axis) for at in places]


@converts("roll")
def roll(graph: GraphBuilder, op: Call) -> Tensor:
    axes, shifts = op.ints(graph, "axis"), op.sizes(graph, "shifts", "ShiftsTensor")
    x = op["X"] if axes else reshape_to(graph, op["X"], [-1])
    for named, shift in zip(axes or [0], shifts, strict=True):
        axis = positive_axis(named, x.rank)
        length = graph.size(x, axis)
        if not (isinstance(length, int) and isinstance(shift, int)):
            places = graph.add("Sub", graph.indices(length), graph.vector([shift]))
            x = graph.add("Gather", x, graph.add("Mod", places, graph.vector([length])), axis=axis)
        elif cut := -shift % length:
            parts = (sliced(graph, x, [axis], [a], [b], [1]) for a, b in ((cut, length), (0, cut)))
            x = graph.add("Concat", *parts, axis=axis)
    return x if axes else reshape_to(graph, x, graph.shape(op["X"]))


@converts("set_value")
def set_value(graph: GraphBuilder, op: Call) -> Tensor:
    """The slice is taken of the elements' numbers, which then say where the values go."""
    x = op["Input"]
    flat = reshape_to(graph, x, [-1])
    numbers = reshape_to(graph, graph.indices(graph.size(flat, 0)), graph.shape(x))
    axes = [positive_axis(axis, x.rank) for axis in op.ints(graph, "axes")]
    starts = op.sizes(graph, "starts", "StartsTensorList")
    ends = op.sizes(graph, "ends", "EndsTensorList")
    steps = op.ints(graph, "steps", "StepsTensorList") or [1] * len(axes)
    places = sliced(graph, numbers, axes, starts, ends, steps) if axes else numbers
    if 0 in places.shape:
        return x
    values = op["ValueTensor"] if op.override("ValueTensor") else assign_value(graph, op)
    if op.ints(graph, "none_axes") and any(size != 1 for size in values.shape):
        raise ValueError("its index adds axes")
    dropped = op.ints(graph, "decrease_axes")
    sizes = [size for axis, size in enumerate(graph.shape(places)) if axis not in dropped]
    values = broadcast_to(graph, values, [1] * (values.rank - len(sizes)) + sizes)
    updates = (reshape_to(graph, each, [-1]) for each in (places, graph.cast(values, x.dtype)))
    return reshape_to(graph, graph.add("ScatterElements", flat, *updates), graph.shape(x))
