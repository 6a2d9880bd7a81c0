"""Operators that take parts of a tensor."""

from __future__ import annotations

from collections.abc import Sequence

from deployrt.formats.paddle.builder import Dim, GraphBuilder, Size, Tensor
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

    part = _slice(graph, x, axes, starts, ends, steps)
    return graph.add("Squeeze", part, graph.vector(dropped)) if dropped else part


def _slice(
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
    return _slice(graph, op["X"], axes, backwards, [_BEFORE_START] * len(axes), backwards)


@converts("split")
def split(graph: GraphBuilder, op: Call) -> list[Tensor]:
    x, count = op["X"], len(op.declared)
    axis = positive_axis((op.ints(graph, "axis", "AxisTensor") or [0])[0], x.rank)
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
