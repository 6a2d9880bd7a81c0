"""Sampling an image at fractional positions with Gather, for consumers without GridSample."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import Builder, attribute, sizes, unsupported

FLOAT, INT64 = ir.DataType.FLOAT, ir.DataType.INT64


def lower_grid_sample(build: Builder, node: ir.Node) -> ir.Value:
    image, grid = node.inputs
    assert image is not None and grid is not None
    mode, padding = attribute(node, "mode", "linear"), attribute(node, "padding_mode", "zeros")
    if "cubic" in mode or padding == "reflection" or len(sizes(image) or range(4)) != 4:
        raise unsupported(
            node,
            "cannot be rewritten for this target: only linear or nearest sampling of 2-D images, "
            "with zero or border padding, can. Choose a target that has GridSample.",
        )
    size = build.cast(build.dims(image, 3, 2), FLOAT)
    last = build("Sub", size, 1.0)
    reach = build("Mul", last if attribute(node, "align_corners") else size, 0.5)
    points = build("Add", build("Mul", build.cast(grid, FLOAT), reach), build("Mul", last, 0.5))
    if padding == "border":
        points = build("Max", build("Min", points, last), 0.0)
    if mode == "nearest":
        points = build("Round", points)
    return sample_by_gather(build, image, points, image.dtype or FLOAT)


def sample_by_gather(
    build: Builder,
    image: ir.Value,
    points: ir.Value,
    dtype: ir.DataType,
    gain: ir.Value | None = None,
) -> ir.Value:
    """Interpolate [N, C, H, W] at the pixels (x, y) in [N, A, B, 2]; outside it is zero.

    Gives [N, C, A, B], times the A * B values of ``gain`` for each image if there are any.
    """
    rows, index, weights = find_corners(build, image, points, dtype, gain)
    weighted = build("Mul", build("Gather", rows, index), weights)
    summed = build("Transpose", build.along("ReduceSum", weighted, [1], keepdims=0), perm=[0, 2, 1])
    return build.reshape(summed, -1, build.dims(image, 1), build.dims(points, 1, 2))


def find_corners(
    build: Builder, image: ir.Value, points: ir.Value, dtype: ir.DataType, gain: ir.Value | None
) -> tuple[ir.Value, ir.Value, ir.Value]:
    """The pixels as rows, each point's row numbers [N, 4, A * B], and weights [N, 4, A * B, 1]."""
    size = build.cast(build.dims(image, 3, 2), FLOAT)
    count = build("Mul", build.dims(points, 1), build.dims(points, 2))
    flat = build.reshape(points, -1, 1, count, 2)

    # The 2 x 2 cell is pushed inside the image. Its pixels weigh less the farther they are from
    # the point, and nothing from one pixel away, so no test for the border is needed.
    step = build("Min", build("Sub", size, 1.0), 1.0)
    origin = build("Min", build("Floor", flat), build("Sub", size, 2.0))
    cell = np.array([[[0, 0]], [[1, 0]], [[0, 1]], [[1, 1]]], np.float32)
    corners = build("Add", build("Relu", origin), build("Mul", cell, step))
    nearness = build("Relu", build("Sub", 1.0, build("Abs", build("Sub", corners, flat))))
    if min((sizes(image) or (-1,) * 4)[2:]) < 2:
        # A side of one pixel puts that pixel in the cell twice.
        nearness = build("Div", nearness, build("Sub", 2.0, step))
    weights = build("Mul", build.slice(nearness, 3, 0, 1), build.slice(nearness, 3, 1, 2))
    weights = build.cast(weights, dtype)
    if gain is not None:
        weights = build("Mul", weights, build.reshape(gain, -1, 1, count, 1))

    # One row for each pixel of the batch, so that Gather copies all of its channels at once.
    height, width, channels = (build.dims(image, axis) for axis in (2, 3, 1))
    rows = build.reshape(build("Transpose", image, perm=[0, 2, 3, 1]), -1, channels)
    first_rows = build("Mul", build.indices(build.dims(image, 0)), build("Mul", height, width))
    whole = build.cast(corners, INT64)
    x, y = (build("Gather", whole, axis, axis=3) for axis in (0, 1))
    index = build("Add", build("Mul", y, width), x)
    return rows, build("Add", index, build.reshape(first_rows, -1, 1, 1)), weights
