"""Decode a head like YOLOv5's in two passes over its values, where the export takes four."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import (
    Builder,
    attribute,
    constant,
    is_op,
    opset_of,
    producer_of,
    replace_node,
    sizes,
)

Quadratic = list[np.ndarray]  # The factors of 1, x and x squared.


def shorten_anchor_heads(model: ir.Model) -> None:
    for node in list(model.graph) if opset_of(model) >= 11 else ():
        if is_op(node, "Transpose"):
            _keep_channels_last(model, node)
        elif is_op(node, "Concat"):
            _decode_without_parting(model, node)


def _keep_channels_last(model: ir.Model, node: ir.Node) -> None:
    """[N, anchors * values, H, W] to [N, anchors, H, W, values]. With channels last, each anchor's
    values already lie together."""
    reshape, shape = producer_of(node.inputs[0]), sizes(node.inputs[0]) or ()
    if reshape is None or not is_op(reshape, "Reshape") or len(shape) != 5 or -1 in shape[1:]:
        return
    _, anchors, values, *grid = shape
    if tuple(attribute(node, "perm", ())) != (0, 1, 3, 4, 2):
        return
    if (sizes(reshape.inputs[0]) or ())[1:] == (anchors * values, *grid):
        build = Builder(model, node)
        last = build("Transpose", reshape.inputs[0], perm=[0, 2, 3, 1])
        order = np.arange(grid[0] * grid[1] * anchors, dtype=np.int32).reshape(-1, anchors).T
        rows = build("Reshape", last, [0, order.size, values])
        turned = build("Gather", rows, order.ravel(), axis=1)  # A Transpose takes twice as long.
        replace_node(model, node, build("Reshape", turned, [0, anchors, *grid, values]))


def _decode_without_parting(model: ir.Model, node: ir.Node) -> None:
    """Split, arithmetic on some parts, and Concat, as one quadratic with factors for each column.
    Only after a sigmoid, whose values are finite, so that a factor of 0 gives 0."""
    shape = sizes(node.outputs[0]) or ()
    if len(shape) < 2 or -1 in shape[1:] or attribute(node, "axis") not in (-1, len(shape) - 1):
        return
    traced = [part for value in node.inputs if (part := _trace(value))]
    split = producer_of(traced[0][0]) if len(traced) == len(node.inputs) else None
    if split is None or [source for source, _ in traced] != list(split.outputs):
        return
    whole = split.inputs[0]
    if not is_op(producer_of(whole), "Sigmoid") or sizes(whole) != shape:
        return
    widths = [(sizes(value) or (-1,))[-1] for value in split.outputs]
    if sum(widths) != shape[-1] or any(len(factors) > 3 for _, factors in traced):
        return
    padded = [[*factors, np.zeros(()), np.zeros(())] for _, factors in traced]
    offset, slope, curve = (_joined([one[power] for one in padded], widths) for power in range(3))
    build = Builder(model, node)
    factor = build("Add", build("Mul", whole, curve), slope)
    replace_node(model, node, build("Add", build("Mul", whole, factor), offset))


def _trace(value: ir.Value | None) -> tuple[ir.Value, Quadratic] | None:
    """The output of a Split that a value is made from, and how."""
    node = producer_of(value)
    if value is None or node is None or value.dtype != ir.DataType.FLOAT:
        return None
    if is_op(node, "Split"):
        return value, [np.zeros(()), np.ones(())]
    operand = constant(node.inputs[1]) if is_op(node, "Add", "Sub", "Mul", "Pow") else None
    if operand is None or not np.isfinite(operand).all() or not (before := _trace(node.inputs[0])):
        return None
    source, (first, *rest) = before
    if is_op(node, "Mul"):
        return source, [one * operand for one in (first, *rest)]
    if not is_op(node, "Pow"):
        return source, [first + operand if is_op(node, "Add") else first - operand, *rest]
    if len(rest) > 1 or (operand != 2).any():
        return None
    return source, [first**2, 2 * first * rest[0], rest[0] ** 2]


def _joined(parts: list[np.ndarray], widths: list[int]) -> np.ndarray:
    """Side by side, and only as large as the axes along which they vary."""
    parts = [np.atleast_1d(part) for part in parts]
    rows = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
    blocks = (np.broadcast_to(p, (*rows, width)) for p, width in zip(parts, widths, strict=True))
    joined = np.concatenate(list(blocks), -1, dtype=np.float32)
    for axis in range(len(rows)):
        if (joined == (first := joined.take([0], axis))).all():
            joined = first
    return joined
