"""Pooling of images."""

from __future__ import annotations

from typing import Any

from deployrt.formats.paddle.builder import GraphBuilder, Size, Tensor
from deployrt.formats.paddle.operators.indexing import sliced
from deployrt.formats.paddle.operators.layers import in_any_layout, known_size, padding, pair
from deployrt.formats.paddle.operators.layout import reshape_to
from deployrt.formats.paddle.operators.registry import Call, converts


@converts("pool2d", "max_pool2d_with_index")
@in_any_layout("X", "data_format")
def pool2d(graph: GraphBuilder, op: Call) -> Tensor:
    x, sizes = op["X"], op.sizes(graph, "ksize")
    operator = {"max": "MaxPool", "avg": "AveragePool"}[op.get("pooling_type", "max")]
    if op.get("global_pooling", False) or (op.get("adaptive", False) and sizes == [1, 1]):
        return graph.add("Global" + operator, x)
    if op.get("adaptive", False):
        return _adaptive(graph, operator, x, sizes)

    kernel = pair(graph.dims(sizes), "kernel")
    strides = pair(op.ints(graph, "strides"), "stride")
    attributes = padding(graph, op, x, kernel, strides)
    counts_padding = operator == "AveragePool" and not op.get("exclusive", True)
    if counts_padding and any(attributes.get("pads", [1])):
        attributes["count_include_pad"] = 1
    if op.get("ceil_mode", False) and "pads" in attributes:
        attributes |= _rounded_up(x, kernel, strides, attributes)
    return graph.add(operator, x, kernel_shape=kernel, strides=strides, **attributes)


def _rounded_up(
    x: Tensor, kernel: list[int], strides: list[int], attributes: dict[str, Any]
) -> dict[str, Any]:
    """``ceil_mode`` as padding where the size is known, since runtimes differ on its corners."""
    pads, size = list(attributes["pads"]), known_size(x)
    for axis, length in enumerate(size or ()):
        pads[axis + 2] += -(length + pads[axis] + pads[axis + 2] - kernel[axis]) % strides[axis]
    if "count_include_pad" in attributes and (size is None or pads != attributes["pads"]):
        raise ValueError("it both rounds its size up and counts padding in the average")
    if pads[2] >= kernel[0] or pads[3] >= kernel[1]:
        raise ValueError("its last window lies wholly outside the image")
    return {"pads": pads} if size else {"ceil_mode": 1}


def _adaptive(graph: GraphBuilder, operator: str, x: Tensor, bins: list[Size]) -> Tensor:
    """Bin i of n over the length L covers floor(i L / n) up to ceil((i + 1) L / n)."""
    counts, size = graph.dims(bins), known_size(x)
    if operator == "MaxPool" or all(isinstance(count, int) for count in counts):
        rows, columns = pair(counts, "output size")
        if size and not (size[0] % rows or size[1] % columns):
            window = [size[0] // rows, size[1] // columns]
            return graph.add(operator, x, kernel_shape=window, strides=window)
        if operator == "MaxPool":
            return _maxima(graph, _maxima(graph, x, 2, rows), 3, columns)
    down, across = (_shares(graph, x, axis, n) for axis, n in zip((2, 3), bins, strict=True))
    narrow = graph.add("MatMul", x, graph.add("Transpose", across, perm=[1, 0]))
    return graph.add("MatMul", down, narrow, result_shape=[*x.shape[:2], *counts])


def _shares(graph: GraphBuilder, x: Tensor, axis: int, count: Size) -> Tensor:
    """What each place along an axis adds to each bin's mean, as [bins, places]."""
    length = graph.size(x, axis)

    def edges(steps: Size, step: Size, shape: list[Size]) -> tuple[Tensor, Tensor]:
        width = graph.vector([step])
        starts = reshape_to(graph, graph.add("Mul", graph.indices(steps), width), shape)
        return starts, graph.add("Add", starts, width)

    # In units of 1 / count, a bin takes the places that it overlaps.
    bin_start, bin_end = edges(count, length, [-1, 1])
    start, end = edges(length, count, [1, -1])
    inside = graph.add("And", graph.add("Less", start, bin_end), graph.add("Less", bin_start, end))
    ones = graph.cast(inside, x.dtype)
    return graph.add("Div", ones, graph.add("ReduceSum", ones, graph.vector([1])))


def _maxima(graph: GraphBuilder, x: Tensor, axis: int, count: int) -> Tensor:
    length = graph.size(x, axis)

    def edge(index: int, spare: int) -> Size:
        if isinstance(length, int):
            return (index * length + spare) // count
        scaled = graph.add("Mul", length, graph.vector([index]))
        rounded = graph.add("Add", scaled, graph.vector([spare]))
        return graph.add("Div", rounded, graph.vector([count]))

    bins = (
        sliced(graph, x, [axis], [edge(index, 0)], [edge(index + 1, count - 1)], [1])
        for index in range(count)
    )
    maxima = [graph.add("ReduceMax", each, axes=[axis]) for each in bins]
    return graph.add("Concat", *maxima, axis=axis)
