"""A convolution as a matrix product, for a backend whose own needs a plan for each input size."""

from __future__ import annotations

from typing import cast

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import Builder, attribute, constant_tensor, input_at, lazy_tensor

_END = 2**31 - 1


def is_lowerable_conv(node: ir.Node) -> bool:
    """One with a single filter stays, since by that the FP16 pass knows the decoding of boxes."""
    weight, bias = constant_tensor(node.inputs[1]), input_at(node, 2)
    return (
        weight is not None
        and len(weight.shape) == 4
        and weight.shape[0] != 1
        and (bias is None or constant_tensor(bias) is not None)
        and attribute(node, "auto_pad", "NOTSET") in ("NOTSET", "VALID")
    )


def lower_conv(build: Builder, node: ir.Node) -> ir.Value:
    x = cast(ir.Value, node.inputs[0])
    weight = cast(ir.TensorProtocol, constant_tensor(node.inputs[1]))
    filters, channels, *kernel = cast(tuple[int, ...], weight.shape.dims)
    top, left, bottom, right = attribute(node, "pads", [0] * 4)
    if top or left or bottom or right:
        x = build("Pad", x, [0, 0, top, left, 0, 0, bottom, right])
    strides = list(attribute(node, "strides", [1, 1]))
    if kernel != [1, 1]:
        x = _patches(build, x, kernel, strides, attribute(node, "dilations", [1, 1]))
    elif strides != [1, 1]:
        x = build("Slice", x, [0, 0], [_END, _END], [2, 3], strides)
    groups, taps = attribute(node, "group", 1), channels * kernel[0] * kernel[1]
    stack = (groups,) if groups > 1 else ()  # A product for each group, in one call.
    rows = (*stack, filters // groups, taps)
    matrix = build.constant(lazy_tensor(lambda: weight.numpy().reshape(rows), weight.dtype, rows))
    product = build("MatMul", matrix, build("Reshape", x, [0, *stack, taps, -1]))
    if (bias := constant_tensor(input_at(node, 2))) is not None:
        product = build("Add", product, bias.numpy().reshape(*rows[:-1], 1))
    return build.reshape(product, 0, filters, build.slice(build("Shape", x), 0, -2, _END))


def _patches(
    build: Builder, x: ir.Value, kernel: list[int], strides: list[int], dilations: list[int]
) -> ir.Value:
    """[N, C, taps, output height, output width], in one pass over memory."""
    size = build.dims(x, 2, 3)
    width = build("Gather", size, 1)
    cells = build(
        "Reshape", build("Range", 0, build("Mul", build("Gather", size, 0), width), 1), size
    )
    ends = [-(taps - 1) * step or _END for taps, step in zip(kernel, dilations, strict=True)]
    corners = build("Slice", cells, [0, 0], ends, [0, 1], strides)
    down, across = np.indices(kernel, np.int64).reshape(2, -1, 1, 1)
    taps = build("Add", build("Mul", down * dilations[0], width), across * dilations[1])
    return build("Gather", build("Reshape", x, [0, 0, -1]), build("Add", corners, taps), axis=2)
