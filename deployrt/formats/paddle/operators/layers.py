"""Convolutions, and what other layers on images share with them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np

from deployrt.formats.paddle.builder import GraphBuilder, Tensor
from deployrt.formats.paddle.operators.registry import Call, converts

Layer = Callable[[GraphBuilder, Call], Tensor]


def in_any_layout(slot: str, attribute: str) -> Callable[[Layer], Layer]:
    """Let a converter that is written for channels first take channels last too."""

    def decorate(layer: Layer) -> Layer:
        @wraps(layer)
        def convert(graph: GraphBuilder, op: Call) -> Tensor:
            x = op[slot]
            if op.get(attribute, "NCHW") not in ("NHWC", "NDHWC", "NLC") or x.rank < 3:
                return layer(graph, op)
            first = graph.add("Transpose", x, perm=[0, x.rank - 1, *range(1, x.rank - 1)])
            result = layer(graph, replace(op, inputs={**op.inputs, slot: [first]}))
            return graph.add("Transpose", result, perm=[0, *range(2, x.rank), 1])

        return convert

    return decorate


@converts("conv2d", "depthwise_conv2d", outputs="Output")
@in_any_layout("Input", "data_format")
def conv2d(graph: GraphBuilder, op: Call) -> Tensor:
    if op.override("ResidualData") or op.get("fuse_activation", ""):
        raise ValueError("it was fused for one of Paddle's own engines")
    operands = [op["Input"], op["Filter"], *op.override("Bias")]
    return graph.add("Conv", *operands, **_convolution(graph, op))


@converts("deformable_conv", "deformable_conv_v1", outputs="Output")
def deformable_conv(graph: GraphBuilder, op: Call) -> Tensor:
    mask = [None, op["Mask"]] if op.override("Mask") else []
    attributes = _convolution(graph, op)
    attributes["offset_group"] = int(op.get("deformable_groups", 1))
    return graph.add("DeformConv", op["Input"], op["Filter"], op["Offset"], *mask, **attributes)


@converts("conv2d_transpose", "depthwise_conv2d_transpose", outputs="Output")
@in_any_layout("Input", "data_format")
def conv2d_transpose(graph: GraphBuilder, op: Call) -> Tensor:
    x, window = op["Input"], _window(graph, op)
    if "pads" not in window:
        raise ValueError('its padding is "SAME", for an image of unknown size')
    extra = op.ints(graph, "output_padding")
    if wanted := op.ints(graph, "output_size"):
        if (size := known_size(x)) is None:
            raise ValueError("it has an output size, for an image of unknown size")
        reach = (np.array(window["kernel_shape"]) - 1) * window["dilations"] + 1
        least = (np.array(size) - 1) * window["strides"] + reach
        extra = (wanted - least + window["pads"][:2] + window["pads"][2:]).tolist()
    if any(extra):
        window["output_padding"] = extra
    return graph.add("ConvTranspose", x, op["Filter"], *op.override("Bias"), **window)


def _convolution(graph: GraphBuilder, op: Call) -> dict[str, Any]:
    channels, per_group, groups = op["Input"].shape[1], op["Filter"].shape[1], op.get("groups", 1)
    if isinstance(channels, int) and isinstance(per_group, int) and channels != per_group * groups:
        raise ValueError(f"{groups} groups of {per_group} channels do not make {channels}")
    return _window(graph, op)


def _window(graph: GraphBuilder, op: Call) -> dict[str, Any]:
    x, weights, groups = op["Input"], op["Filter"], int(op.get("groups", 1))
    kernel, strides = pair(weights.shape[2:], "kernel"), pair(op.ints(graph, "strides"), "stride")
    is_same = op.get("padding_algorithm", "") == "SAME"  # Paddle then ignores the dilation.
    dilations = [1, 1] if is_same else pair(op.ints(graph, "dilations") or [1, 1], "dilation")
    window = {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "group": groups}
    return window | padding(graph, op, x, kernel, strides)


def pair(values: Sequence[Any], what: str) -> list[int]:
    if len(values) != 2 or not all(isinstance(value, int) and value > 0 for value in values):
        raise ValueError(f"its {what} is {list(values)}, not two positive numbers")
    return list(values)


def padding(
    graph: GraphBuilder, op: Call, x: Tensor, kernel: list[int], strides: list[int]
) -> dict[str, Any]:
    algorithm = op.get("padding_algorithm", "EXPLICIT")
    if x.rank != 4:
        raise ValueError(f"its input has {x.rank} axes, not 4")
    if algorithm == "VALID":
        return {"pads": [0, 0, 0, 0]}
    if algorithm == "SAME":
        if (size := known_size(x)) is None:
            return {"auto_pad": "SAME_UPPER"}
        totals = [
            max(k - 1 - (n - 1) % s, 0) for n, k, s in zip(size, kernel, strides, strict=True)
        ]
        return {"pads": [total // 2 for total in totals] + [total - total // 2 for total in totals]}
    pads = op.ints(graph, "paddings") or [0, 0]
    if len(pads) not in (2, 4) or min(pads) < 0:
        raise ValueError(f"its padding is {pads}")
    return {"pads": pads * 2 if len(pads) == 2 else pads[0::2] + pads[1::2]}


def known_size(x: Tensor) -> tuple[int, int] | None:
    _, _, height, width = x.shape
    return (height, width) if isinstance(height, int) and isinstance(width, int) else None
