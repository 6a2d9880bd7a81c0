"""Interpolation of images."""

from __future__ import annotations

from typing import Any

import numpy as np

from deployrt.formats.paddle.builder import GraphBuilder, Size, Tensor
from deployrt.formats.paddle.operators.layers import in_any_layout, known_size
from deployrt.formats.paddle.operators.registry import Call, converts

_MODES = {"nearest": "nearest", "bilinear": "linear", "bicubic": "cubic"}


@converts(*(f"{method}_interp{version}" for method in _MODES for version in ("", "_v2")))
@in_any_layout("X", "data_layout")
def interpolate(graph: GraphBuilder, op: Call) -> Tensor:
    sizes = op.sizes(graph, "SizeTensor", "OutSize")
    return _resized(graph, op, op["X"], sizes, [] if sizes else _factors(op))


@converts("linear_interp_v2")
@in_any_layout("X", "data_layout")
def interpolate_line(graph: GraphBuilder, op: Call) -> Tensor:
    """As an image of one row, which every runtime can resize."""
    sizes = op.sizes(graph, "SizeTensor", "OutSize")
    factors = [] if sizes else _factors(op)[:1]
    sizes = [] if factors else [1, *(sizes or op.sizes(graph, "out_w"))]
    row = graph.add("Unsqueeze", op["X"], graph.vector([2]))
    resized = _resized(graph, op, row, sizes, [np.float32(1), *factors] if factors else [])
    return graph.add("Squeeze", resized, graph.vector([2]))


def _resized(
    graph: GraphBuilder, op: Call, x: Tensor, sizes: list[Size], factors: list[np.float32]
) -> Tensor:
    size = known_size(x)
    if factors:
        scaled = [int(np.float32(n) * f) for n, f in zip(size or (), factors, strict=False)]
        whole = all(float(factor).is_integer() for factor in factors)
        # These sample by the ratio of the sizes, which a factor gives only if it is whole.
        by_ratio = op.get("align_corners", True) or not op.type.endswith("_v2")
        if whole or not by_ratio:
            scales = graph.constant([1.0, 1.0, *map(float, factors)], np.float32)
            shape = [*x.shape[:2], *scaled] if scaled else [*x.shape[:2], None, None]
            return graph.add("Resize", x, None, scales, result_shape=shape, **_sampling(op))
        if not scaled:
            raise ValueError("it scales an image of unknown size by a fraction")
        sizes = list(scaled)
    height, width = sizes or op.sizes(graph, "out_h") + op.sizes(graph, "out_w")
    target = [graph.size(x, 0), graph.size(x, 1), height, width]
    shape = graph.dims(target)
    return graph.add(
        "Resize", x, None, None, graph.vector(target), result_shape=shape, **_sampling(op)
    )


def _factors(op: Call) -> list[np.float32]:
    given = op["Scale"].constant if op.override("Scale") else op.get("scale", [])
    if given is None:
        raise ValueError("its scale is computed at run time")
    factors = [factor for factor in np.asarray(given, np.float32).ravel() if factor > 0]
    return factors * 2 if len(factors) == 1 else factors


def _sampling(op: Call) -> dict[str, Any]:
    method, aligned = op.type.partition("_")[0], op.get("align_corners", True)
    mode = _MODES.get(method, method)
    if aligned:
        coordinates = "align_corners"
    elif mode == "nearest" or (mode == "linear" and op.get("align_mode", 1) == 1):
        coordinates = "asymmetric"
    else:
        coordinates = "pytorch_half_pixel"
    rounding = "round_prefer_ceil" if aligned and mode == "nearest" else "floor"
    return {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": rounding}


@converts("grid_sampler", outputs="Output")
def grid_sample(graph: GraphBuilder, op: Call) -> Tensor:
    if op["X"].rank != 4:
        raise ValueError(f"its input has {op['X'].rank} axes, not 4")
    return graph.add(
        "GridSample",
        op["X"],
        op["Grid"],
        mode=op.get("mode", "bilinear"),
        padding_mode=op.get("padding_mode", "zeros"),
        align_corners=int(op.get("align_corners", True)),
    )
