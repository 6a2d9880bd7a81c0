"""Resize by Gather where the nearest pixel is a tie that float arithmetic decides by chance."""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import (
    Builder,
    attribute,
    constant,
    input_at,
    is_op,
    opset_of,
    replace_node,
    sizes,
)
from deployrt.tensors import Shape

_HALF_PIXEL = ("half_pixel", "pytorch_half_pixel")


def make_nearest_exact(model: ir.Model, free_sizes_too: bool) -> bool:
    nodes = model.graph.all_nodes() if opset_of(model) >= 11 else ()
    resizes = [node for node in nodes if is_op(node, "Resize") and _may_tie(node)]
    return sum(_rewrite(model, node, free_sizes_too) for node in resizes) > 0


def _modes(node: ir.Node) -> tuple[str, str]:
    return (
        attribute(node, "coordinate_transformation_mode", "half_pixel"),
        attribute(node, "nearest_mode", "round_prefer_floor"),
    )


def _may_tie(node: ir.Node) -> bool:
    """Backends agree on plain floor and ceil, and so with the frameworks that export them."""
    space, rounding = _modes(node)
    to_nearest = rounding.startswith("round") and space in (*_HALF_PIXEL, "asymmetric")
    return (
        attribute(node, "mode", "nearest") == "nearest"
        and attribute(node, "keep_aspect_ratio_policy", "stretch") == "stretch"
        and "axes" not in node.attributes
        and (to_nearest or space == "align_corners")
    )


def _rewrite(model: ir.Model, node: ir.Node, free_sizes_too: bool) -> bool:
    image, wanted = node.inputs[0], input_at(node, 3)
    before, after = sizes(image), sizes(node.outputs[0])
    if image is None or before is None:
        return False
    pairs = _changed_axes(node, before, after or (-1,) * len(before))
    known = [pair for pair in pairs.values() if min(pair) > 0]
    is_open = free_sizes_too and len(known) < len(pairs) and _modes(node)[1] == "round_prefer_ceil"
    if not is_open and not any(_ties_by_chance(node, *pair) for pair in known):
        return False
    build, result = Builder(model, node), image
    for axis, (_, count) in pairs.items():
        size = build.vector(count) if count > 0 else build("Gather", wanted, [axis])
        places = _places(build, node, build.dims(image, axis), size)
        result = build("Gather", result, places, axis=axis)
    replace_node(model, node, result)
    return True


def _changed_axes(node: ir.Node, before: Shape, after: Shape) -> dict[int, tuple[int, int]]:
    """Each one's old and new size. Empty if the ratio of those is not what the node samples by."""
    pairs = dict(enumerate(zip(before, after, strict=True)))
    if input_at(node, 3) is not None:
        return {axis: (old, new) for axis, (old, new) in pairs.items() if old != new or old < 0}
    scales = constant(input_at(node, 2))
    if scales is None or len(scales) != len(pairs):
        return {}
    pairs = {axis: pair for axis, pair in pairs.items() if scales[axis] != 1}
    for axis, (old, new) in pairs.items():
        if old < 0 or not math.isclose(old * scales[axis], new, rel_tol=1e-6):
            return {}
    return pairs


def _ties_by_chance(node: ir.Node, length: int, count: int) -> bool:
    space, rounding = _modes(node)
    index = np.arange(count)
    if space == "align_corners":
        length, count, index = length - 1, count - 1, index[1:]
    elif (length // math.gcd(length, count)).bit_count() == 1:
        return False  # Floats hold this ratio exactly.
    if min(length, count) < 1:
        return False
    twice = (2 * index + (space in _HALF_PIXEL)) * length
    half = count * (rounding.startswith("round") and space not in _HALF_PIXEL)
    return bool(((twice + half) % (2 * count) == 0).any())


def _places(build: Builder, node: ir.Node, length: ir.Value, count: ir.Value) -> ir.Value:
    """Each position as a fraction of whole numbers, shifted so that rounding down is right."""
    space, rounding = _modes(node)
    twice, last = build("Mul", build.indices(count), 2), build("Sub", length, 1)
    if space == "align_corners":
        length, count = last, build("Where", build("Equal", count, 1), 1, build("Sub", count, 1))
    if space in _HALF_PIXEL:
        top = build("Mul", build("Add", twice, 1), length)
    else:
        halves = {"floor": 0, "ceil": 2}.get(rounding, 1)
        top = build("Add", build("Mul", twice, length), build("Mul", count, halves))
    if rounding in ("round_prefer_floor", "ceil"):
        top = build("Sub", top, 1)
    if space == "pytorch_half_pixel":  # A single result takes the first pixel.
        top = build("Where", build("Equal", count, 1), 0, top)
    places = build("Div", top, build("Mul", count, 2))
    return build("Where", build("Greater", places, last), last, places)
