"""Convolution, normalisation and pooling of images."""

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


def _convolution(graph: GraphBuilder, op: Call) -> dict[str, Any]:
    x, weights, groups = op["Input"], op["Filter"], int(op.get("groups", 1))
    kernel, strides = _pair(weights.shape[2:], "kernel"), _pair(op.ints(graph, "strides"), "stride")
    channels, per_group = x.shape[1], weights.shape[1]
    if isinstance(channels, int) and isinstance(per_group, int) and channels != per_group * groups:
        raise ValueError(f"{groups} groups of {per_group} channels do not make {channels}")
    is_same = op.get("padding_algorithm", "") == "SAME"  # Paddle then ignores the dilation.
    dilations = [1, 1] if is_same else _pair(op.ints(graph, "dilations") or [1, 1], "dilation")
    window = {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "group": groups}
    return window | _padding(graph, op, x, kernel, strides)


def _pair(values: Sequence[Any], what: str) -> list[int]:
    if len(values) != 2 or not all(isinstance(value, int) and value > 0 for value in values):
        raise ValueError(f"its {what} is {list(values)}, not two positive numbers")
    return list(values)


def _padding(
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


@converts("batch_norm", "sync_batch_norm", outputs="Y")
@in_any_layout("X", "data_layout")
def batch_norm(graph: GraphBuilder, op: Call) -> Tensor:
    if op.get("trainable_statistics", False) and not op.get("use_global_stats", False):
        raise ValueError("it normalises by the statistics of each batch")
    x, mean = op["X"], op["Mean"]
    (channels,) = mean.shape
    if not isinstance(channels, int) or x.shape[1] not in (channels, None):
        raise ValueError(f"it has statistics for {channels} channels, not {x.shape[1]}")
    scale, bias = (
        op[slot] if slot in op.inputs else graph.constant(np.full(channels, default, mean.dtype))
        for slot, default in (("Scale", 1), ("Bias", 0))
    )
    epsilon = float(op.get("epsilon", 1e-5))
    return graph.add("BatchNormalization", x, scale, bias, mean, op["Variance"], epsilon=epsilon)


@converts("pool2d")
@in_any_layout("X", "data_format")
def pool2d(graph: GraphBuilder, op: Call) -> Tensor:
    x, kernel = op["X"], op.ints(graph, "ksize")
    operator = {"max": "MaxPool", "avg": "AveragePool"}[op.attributes["pooling_type"]]
    if op.get("global_pooling", False) or (op.get("adaptive", False) and kernel == [1, 1]):
        return graph.add("Global" + operator, x)
    kernel = _pair(kernel, "kernel")
    if op.get("adaptive", False):
        size = known_size(x)
        if size is None or size[0] % kernel[0] or size[1] % kernel[1]:
            raise ValueError("its adaptive windows are not all of one known size")
        window = [size[0] // kernel[0], size[1] // kernel[1]]
        return graph.add(operator, x, kernel_shape=window, strides=window)

    strides = _pair(op.ints(graph, "strides"), "stride")
    attributes = _padding(graph, op, x, kernel, strides)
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
