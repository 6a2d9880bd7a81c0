"""Operators that pad an image, or trade its pixels for channels."""

from __future__ import annotations

from deployrt.formats.paddle.builder import GraphBuilder, Tensor
from deployrt.formats.paddle.operators.layers import in_any_layout
from deployrt.formats.paddle.operators.layout import reshape_to
from deployrt.formats.paddle.operators.registry import Call, converts

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "edge": "edge"}


@converts("pad", "pad2d", "pad3d")
def pad(graph: GraphBuilder, op: Call) -> Tensor:
    x, widths, mode = op["X"], op.sizes(graph, "paddings", "Paddings"), op.get("mode", "constant")
    if mode not in _PAD_MODES:
        raise ValueError(f"its mode is {mode!r}")
    before, after = widths[0::2], widths[1::2]
    if op.type == "pad3d":  # It lists the width first.
        before, after = before[::-1], after[::-1]
    if op.type != "pad":
        is_last = op.get("data_format", "NCHW").endswith("C")
        before, after = ([0, *side, 0] if is_last else [0, 0, *side] for side in (before, after))
    fill = op.scalar(graph, x.dtype, "value" if op.type == "pad3d" else "pad_value")
    shape = [
        dim if start == end == 0 else _total(dim, start, end)
        for dim, start, end in zip(x.shape, before, after, strict=True)
    ]
    widths_in_order = graph.vector(before + after)
    return graph.add("Pad", x, widths_in_order, fill, mode=_PAD_MODES[mode], result_shape=shape)


def _total(*lengths: object) -> int | None:
    known = [length for length in lengths if isinstance(length, int)]
    return sum(known) if len(known) == len(lengths) else None


@converts("pixel_shuffle")
@in_any_layout("X", "data_format")
def pixel_shuffle(graph: GraphBuilder, op: Call) -> Tensor:
    return graph.add("DepthToSpace", op["X"], blocksize=op.attributes["upscale_factor"], mode="CRD")


@converts("pixel_unshuffle")
@in_any_layout("X", "data_format")
def pixel_unshuffle(graph: GraphBuilder, op: Call) -> Tensor:
    factor = op.attributes["downscale_factor"]
    return _shuffled(graph, graph.add("SpaceToDepth", op["X"], blocksize=factor), factor**2)


@converts("channel_shuffle", "shuffle_channel")
@in_any_layout("X", "data_format")
def channel_shuffle(graph: GraphBuilder, op: Call) -> Tensor:
    return _shuffled(graph, op["X"], op.get("groups", op.get("group", 1)))


def _shuffled(graph: GraphBuilder, x: Tensor, groups: int) -> Tensor:
    batch, channels, *size = graph.shape(x)
    grouped = reshape_to(graph, x, [batch, groups, -1, *size])
    mixed = graph.add("Transpose", grouped, perm=[0, 2, 1, 3, 4])
    return reshape_to(graph, mixed, [batch, channels, *size])
