"""Operators that rearrange, repeat or join tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence

from deployrt.formats.paddle.builder import BATCH, Dim, GraphBuilder, Size, Tensor
from deployrt.formats.paddle.operators.registry import Call, converts, positive_axis


@converts("reshape2", "reshape")
def reshape(graph: GraphBuilder, op: Call) -> Tensor:
    x, sizes = op["X"], op.sizes(graph, "shape", "ShapeTensor", "Shape")
    sizes = [graph.size(x, axis) if size == 0 else size for axis, size in enumerate(sizes)]
    if op.free_batch and graph.batch and sizes[:1] == [1] and _count(x.shape)[1] == 1:
        sizes[0] = graph.batch
    return reshape_to(graph, x, sizes)


def reshape_to(graph: GraphBuilder, x: Tensor, sizes: Sequence[Size]) -> Tensor:
    """Reshape, to a constant target wherever 0 and -1 can stand for the sizes not yet known."""
    dims = _solve(x.shape, graph.dims(sizes))
    target: list[Size] = [
        dim if isinstance(dim, int) else 0 if dim and x.shape[axis : axis + 1] == (dim,) else size
        for axis, (dim, size) in enumerate(zip(dims, sizes, strict=True))
    ]
    if sum(isinstance(size, Tensor) or size == -1 for size in target) == 1:
        target = [-1 if isinstance(size, Tensor) else size for size in target]
    result = graph.add("Reshape", x, graph.vector(target), result_shape=dims)
    if len(sizes) <= 1 and x.rank <= 1:
        result.sizes = x.sizes
    return result


def _solve(source: Sequence[Dim], target: list[Dim]) -> list[Dim]:
    """Replace a -1 by what it stands for, and check that the numbers of elements agree."""
    if target.count(-1) > 1:
        raise ValueError(f"the shape {target} has several unknown sizes")
    elements, batches = _count(source)
    placed, placed_batches = _count([dim for dim in target if dim != -1])
    rest: Dim = None
    if batches is not None and placed_batches is not None:
        factor, spare = elements // placed, batches - placed_batches
        if spare == 0 and (elements % placed or (-1 not in target and factor != 1)):
            raise ValueError(f"{list(source)} cannot be reshaped to {target}")
        if spare == 0:
            rest = factor
        elif spare == 1 and elements % placed == 0:
            rest = BATCH if factor == 1 else f"{BATCH}*{factor}"
    return [rest if dim == -1 else dim for dim in target]


def _count(shape: Sequence[Dim]) -> tuple[int, int | None]:
    """The elements as a number and a power of the batch size. The power is None if unknown."""
    symbols = [dim for dim in shape if isinstance(dim, str)]
    known = math.prod(dim for dim in shape if isinstance(dim, int))
    known *= math.prod(int(symbol.partition("*")[2] or 1) for symbol in symbols)
    return known, None if None in shape else len(symbols)


@converts("flatten_contiguous_range")
def flatten(graph: GraphBuilder, op: Call) -> Tensor:
    x = op["X"]
    start, stop = (positive_axis(op.get(name, 1), x.rank) for name in ("start_axis", "stop_axis"))
    sizes = graph.shape(x)
    return reshape_to(graph, x, [*sizes[:start], -1, *sizes[stop + 1 :]])


@converts("transpose2", "transpose")
def transpose(graph: GraphBuilder, op: Call) -> Tensor:
    x = op["X"]
    order = [positive_axis(axis, x.rank) for axis in op.ints(graph, "axis")]
    if sorted(order) != list(range(x.rank)):
        raise ValueError(f"{order} is not an order of {x.rank} axes")
    maker, sources, attributes = x.made_by
    if maker == "Transpose" and sources[0]:  # Undoes the last step of yolo_box.
        x, order = sources[0], [attributes["perm"][axis] for axis in order]
    return x if order == sorted(order) else graph.add("Transpose", x, perm=order)


@converts("squeeze2")
def squeeze(graph: GraphBuilder, op: Call) -> Tensor:
    x = op["X"]
    named = {positive_axis(axis, x.rank) for axis in op.ints(graph, "axes") or range(x.rank)}
    axes = sorted(axis for axis in named if x.shape[axis] == 1)  # Paddle passes over longer ones.
    if x.rank - len(named) == len(op.declared[0].shape):  # The program knows that all are 1.
        axes = sorted(named)
    if x.rank - len(axes) != len(op.declared[0].shape) and op.declared[0].shape != (1,):
        raise ValueError("the axes that it removes depend on the input's size")
    return graph.add("Squeeze", x, graph.vector(axes)) if axes else x


@converts("unsqueeze2")
def unsqueeze(graph: GraphBuilder, op: Call) -> Tensor:
    is_new = [False] * op["X"].rank
    for axis in op.ints(graph, "axes", "AxesTensorList", "AxesTensor"):  # One after another.
        is_new.insert(positive_axis(axis, len(is_new) + 1), True)
    axes = [axis for axis, new in enumerate(is_new) if new]
    return graph.add("Unsqueeze", op["X"], graph.vector(axes)) if axes else op["X"]


@converts("concat")
def concat(graph: GraphBuilder, op: Call) -> Tensor:
    parts = op.inputs["X"]
    axis = op.axis(graph, parts[0].rank, "AxisTensor")
    return _join(graph, op, parts, axis)


@converts("stack", outputs="Y")
def stack(graph: GraphBuilder, op: Call) -> Tensor:
    parts = op.inputs["X"]
    if all(part.rank == 0 and part.dtype.kind == "i" for part in parts):  # A shape, in Paddle 3.
        return graph.cast(graph.vector(op.sizes(graph, "X")), op.dtype)
    axis = positive_axis(op.get("axis", 0), parts[0].rank + 1)
    axes = graph.vector([axis])
    return _join(graph, op, [graph.add("Unsqueeze", part, axes) for part in parts], axis)


def _join(graph: GraphBuilder, op: Call, parts: list[Tensor], axis: int) -> Tensor:
    if op.free_batch and axis > 0 and any(part.shape[0] == BATCH for part in parts):
        parts = [_for_each_image(graph, part) for part in parts]
    return graph.add("Concat", *parts, axis=axis) if len(parts) > 1 else parts[0]


def _for_each_image(graph: GraphBuilder, x: Tensor) -> Tensor:
    if x.shape[0] != 1 or graph.batch is None:
        return x
    return broadcast_to(graph, x, [graph.batch, *(graph.size(x, i) for i in range(1, x.rank))])


@converts("expand_v2")
def expand(graph: GraphBuilder, op: Call) -> Tensor:
    x, sizes = op["X"], op.sizes(graph, "shape", "Shape", "expand_shapes_tensor")
    kept = [graph.size(x, i - len(sizes)) if size == -1 else size for i, size in enumerate(sizes)]
    return broadcast_to(graph, x, kept)


@converts("expand_as_v2")
def expand_as(graph: GraphBuilder, op: Call) -> Tensor:
    like = op.override("Y", "target_tensor")
    sizes = graph.shape(like[0]) if like else op.sizes(graph, "target_shape")
    return broadcast_to(graph, op["X"], sizes)


def broadcast_to(graph: GraphBuilder, x: Tensor, sizes: Sequence[Size]) -> Tensor:
    return graph.add("Expand", x, graph.vector(sizes), result_shape=graph.dims(sizes))


@converts("tile")
def tile(graph: GraphBuilder, op: Call) -> Tensor:
    x, repeats = op["X"], op.sizes(graph, "repeat_times", "RepeatTimes", "repeat_times_tensor")
    if len(repeats) > x.rank:
        x = graph.add("Unsqueeze", x, graph.vector(range(len(repeats) - x.rank)))
    repeats = [1] * (x.rank - len(repeats)) + repeats

    def repeated(dim: Dim, times: Dim) -> Dim:
        if isinstance(dim, int) and isinstance(times, int):
            return dim * times
        return dim if times == 1 else times if dim == 1 else None

    dims = list(map(repeated, x.shape, graph.dims(repeats)))
    return graph.add("Tile", x, graph.vector(repeats), result_shape=dims)
