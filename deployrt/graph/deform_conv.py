"""Deformable convolution as one sampling step and one 1 x 1 convolution."""

from __future__ import annotations

from functools import partial, reduce

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import (
    Builder,
    attribute,
    constant_tensor,
    input_at,
    lazy_tensor,
    sizes,
    unsupported,
)
from deployrt.graph.sampling import FLOAT, find_corners, sample_by_gather


def lower_deform_conv(
    build: Builder, node: ir.Node, use_grid_sample: bool, channels_last: bool
) -> ir.Value:
    """All taps are sampled at once. Sizes are computed in the graph, and fold where known."""
    image, weight, offset, bias, mask = (input_at(node, index) for index in range(5))
    shape = sizes(weight)
    assert image is not None and weight is not None and offset is not None
    if shape is None or len(shape) != 4 or -1 in shape:
        raise unsupported(
            node, "can only be rewritten in two dimensions, with weights of one shape"
        )
    dtype, biases = weight.dtype or FLOAT, [] if bias is None else [bias]
    groups, offset_groups = attribute(node, "group", 1), attribute(node, "offset_group", 1)
    channels, taps = shape[1] * groups, shape[2] * shape[3]
    height, width = build.dims(offset, 2), build.dims(offset, 3)
    places = build("Mul", height, width)

    # Each offset group is an image of its own, with points [taps, places, (x, y)].
    if offset_groups > 1:
        image = build.reshape(image, -1, channels // offset_groups, build.dims(image, 2, 3))
    shifts = build.reshape(build.cast(offset, FLOAT), -1, taps, 2, places)
    shifts = build("Transpose", build("Gather", shifts, [1, 0], axis=2), perm=[0, 1, 3, 2])
    regular = build.reshape(_regular_points(build, node, shape, height, width), 1, taps, places, 2)

    tensor = constant_tensor(weight)
    if channels_last and groups == offset_groups == 1 and tensor is not None:
        points = build("Transpose", build("Add", shifts, regular), perm=[0, 2, 1, 3])
        gain = None if mask is None else build("Transpose", mask, perm=[0, 2, 3, 1])
        sampled = _sample_channels_last(build, image, points, dtype, gain)
        columns = build.reshape(sampled, -1, height, width, taps * channels)
        flat = shape[0], taps * channels, 1, 1
        reordered = lazy_tensor(
            lambda: tensor.numpy().transpose(0, 2, 3, 1).reshape(flat), tensor.dtype, flat
        )
        columns = build("Transpose", columns, perm=[0, 3, 1, 2])
        return build("Conv", columns, reordered, *biases, kernel_shape=[1, 1])
    if use_grid_sample:
        # Without align_corners, pixel p of n lies at (p + 0.5) * 2 / n - 1.
        scale = build("Div", 2.0, build.cast(build.dims(image, 3, 2), FLOAT))
        regular = build("Sub", build("Mul", build("Add", regular, 0.5), scale), 1.0)
        grid = build("Add", build("Mul", shifts, build.reshape(scale, 1, 1, 1, 2)), regular)
        sampled = build.cast(build("GridSample", build.cast(image, FLOAT), grid), dtype)
        if mask is not None:
            sampled = build("Mul", sampled, build.reshape(mask, -1, 1, taps, places))
    else:
        sampled = sample_by_gather(build, image, build("Add", shifts, regular), dtype, mask)

    columns = build.reshape(sampled, -1, channels * taps, height, width)
    kernel = _flattened(build, weight, [shape[0], shape[1] * taps, 1, 1])
    return build("Conv", columns, kernel, *biases, group=groups, kernel_shape=[1, 1])


def _sample_channels_last(
    build: Builder, image: ir.Value, points: ir.Value, dtype: ir.DataType, gain: ir.Value | None
) -> ir.Value:
    """A corner at a time, so that the products and sums fuse into one pass."""
    rows, index, weights = find_corners(build, image, points, dtype, gain)
    terms = []
    for corner in range(4):
        pixels = build("Gather", rows, build("Gather", index, corner, axis=1))
        terms.append(build("Mul", pixels, build("Gather", weights, corner, axis=1)))
    return reduce(partial(build, "Add"), terms)


def _regular_points(
    build: Builder, node: ir.Node, shape: tuple[int, ...], height: ir.Value, width: ir.Value
) -> ir.Value:
    """Where an ordinary convolution would read: [taps, height, width, (x, y)]."""
    stride_y, stride_x = attribute(node, "strides", (1, 1))
    dilation_y, dilation_x = attribute(node, "dilations", (1, 1))
    top, left = attribute(node, "pads", (0, 0))[:2]
    taps = [(x * dilation_x - left, y * dilation_y - top) for y, x in np.ndindex(shape[2:])]
    rows = build.reshape(build.cast(build.indices(height), FLOAT), -1, 1, 1)
    columns = build.reshape(build.cast(build.indices(width), FLOAT), -1, 1)
    origins = build(
        "Add", build("Mul", rows, [0.0, stride_y]), build("Mul", columns, [stride_x, 0.0])
    )
    return build("Add", origins, np.array(taps, np.float32).reshape(-1, 1, 1, 2))


def _flattened(build: Builder, weight: ir.Value, shape: list[int]) -> ir.Value:
    tensor = constant_tensor(weight)
    if tensor is None:
        return build("Reshape", weight, shape)
    flat = lazy_tensor(lambda: tensor.numpy().reshape(shape), tensor.dtype, shape)
    return build.constant(flat, "weight")
