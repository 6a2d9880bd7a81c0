"""Walks back from a graph's outputs, to say how each was made."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import onnx_ir as ir

from deployrt.formats.onnx.values import constant, infer_shapes
from deployrt.formats.tail import BoxForm, Tail, Tails
from deployrt.graph.editing import attribute, input_at, is_op, producer_of

_KEEP_PLACES = ("Identity", "Cast", "QuantizeLinear", "DequantizeLinear")
_MOVE = (*_KEEP_PLACES, "Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_PICK = ("Concat", "Slice", "Split", "Gather", "GatherElements", "GatherND", "Clip")
_MOST_OUTPUTS = _MOST_PARTS = 16


def read_tails(model: ir.Model) -> Tails:
    """The graph must be sorted."""
    live = _follow_pixels(model.graph)
    by_output = {}
    for output in model.graph.outputs[:_MOST_OUTPUTS]:
        nodes = list(_last_nodes(output, live))
        by_output[str(output.name)] = replace(
            _last_join(model, output),
            steps=tuple(sorted({node.op_type for node in nodes})),
            boxes=_box_form(output, live),
            choices=_count_choices(model, nodes),
        )
    return Tails(tuple(sorted({node.op_type for node in model.graph.all_nodes()})), by_output)


def _follow_pixels(graph: ir.Graph) -> set[ir.Value]:
    """The values that depend on the inputs' contents, and not just on their sizes."""
    live = set(graph.inputs)
    for node in graph:
        if node.op_type != "Shape" and not live.isdisjoint(node.inputs):
            live.update(node.outputs)
    return live


def _last_nodes(output: ir.Value, live: set[ir.Value]) -> Iterator[ir.Node]:
    waiting, seen = [output], set()
    while waiting:
        node = waiting.pop().producer()
        if node is None or node in seen:
            continue
        seen.add(node)
        yield node
        if not _is_layer(node, live):
            waiting += [value for value in node.inputs if value is not None and value in live]


def _is_layer(node: ir.Node, live: set[ir.Value]) -> bool:
    if is_op(node, "MatMul", "Gemm"):
        return input_at(node, 1) not in live and not _makes_corners(node)
    return "Conv" in node.op_type


def _makes_corners(node: ir.Node) -> bool:
    """A product with the matrix that takes half of the width from the centre."""
    matrix = constant(input_at(node, 1)) if is_op(node, "MatMul") else None
    return matrix is not None and matrix.shape == (4, 4) and list(matrix[:, 0]) == [1, 0, -0.5, 0]


def _box_form(output: ir.Value, live: set[ir.Value]) -> BoxForm:
    """Follows the first value back to the sum or difference that placed it."""
    node = output.producer()
    while node is not None:
        operands = [value for value in node.inputs if value in live]
        if _makes_corners(node) or (is_op(node, "Sub") and input_at(node, 1) in live):
            return "corners"
        if is_op(node, "Add"):
            return "centres"
        if is_op(node, "Conv"):
            return "raw"
        if is_op(node, "Mul", "Div", "Sub") and len(operands) == 1:
            node = producer_of(operands[0])
        elif is_op(node, *_MOVE, *_PICK):
            node = producer_of(input_at(node, 0))
        else:
            break
    return ""


def _last_join(model: ir.Model, output: ir.Value) -> Tail:
    node, swapped = output.producer(), False
    while node is not None and (is_op(node, *_KEEP_PLACES) or _swaps_axes(node)):
        swapped ^= _swaps_axes(node)
        node = producer_of(input_at(node, 0))
    axis = _join_axis(node)
    if not axis:
        return Tail(swapped=swapped)
    parts: list[str] = []
    waiting, scores = [node], None
    while waiting and len(parts) < _MOST_PARTS:
        node = _behind(waiting.pop(), _KEEP_PLACES)
        if node is not None and _join_axis(node) == axis:
            waiting += map(producer_of, reversed(node.inputs))
        else:
            scores = node if len(parts) == 1 else scores
            node = _behind(node, _MOVE)
            parts.append("Constant" if node is None else node.op_type)
    tail = Tail(axis=3 - axis if swapped else axis, parts=tuple(parts), swapped=swapped)
    if scores is None or len(parts) != 3 or parts[1] != "Sigmoid":
        return tail
    shape = infer_shapes(model).get(scores.outputs[0].name, ())
    return replace(tail, scores=max(shape[axis], 0) if len(shape) == 3 else 0)


def _swaps_axes(node: ir.Node) -> bool:
    return is_op(node, "Transpose") and attribute(node, "perm") in ([0, 2, 1], (0, 2, 1))


def _join_axis(node: ir.Node | None) -> int:
    axis = attribute(node, "axis") if node is not None and is_op(node, "Concat") else None
    return axis % 3 if isinstance(axis, int) else 0


def _behind(node: ir.Node | None, operators: tuple[str, ...]) -> ir.Node | None:
    while node is not None and is_op(node, *operators):
        node = producer_of(input_at(node, 0))
    return node


def _count_choices(model: ir.Model, nodes: list[ir.Node]) -> int:
    choosers = [node for node in nodes if is_op(node, "ArgMax")]
    if len(choosers) != 1 or (scores := input_at(choosers[0], 0)) is None:
        return 0
    shape, axis = infer_shapes(model).get(scores.name, ()), attribute(choosers[0], "axis", 0)
    return max(shape[axis], 0) if axis in range(-len(shape), len(shape)) else 0
