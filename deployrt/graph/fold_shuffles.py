"""Fold ShuffleNet's channel shuffles into the weights of the convolutions that read them.

Joins, shuffles and splits only say which earlier channel lies where. So each convolution gets its
channels in whole runs, in the order they were made, and its weights are reordered to suit. Where
anything else reads a series of shuffles, one Gather does the work of them all.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import (
    Builder,
    attribute,
    constant_tensor,
    input_at,
    is_op,
    lazy_tensor,
    opset_of,
    producer_of,
    replace_node,
    sizes,
)

Channels = list[tuple[ir.Value, int]]  # Where each channel of a tensor was made.
Run = tuple[ir.Value, int, int]


def fold_shuffles(model: ir.Model) -> bool:
    """The nodes that it bypasses are left for the removal of dead ones."""
    if opset_of(model) < 11:
        return False
    foldable = _foldable_values(model.graph)
    traced: dict[ir.Value, Channels] = {}
    readers: list[tuple[ir.Node, tuple[Run, ...]]] = []
    for node in list(model.graph):
        source = input_at(node, 0)
        if source is None:
            continue
        if (shuffle := _as_shuffle(node)) and (shuffle[0] in foldable or source in traced):
            channels = _channels(source, traced)
            order = np.arange(len(channels)).reshape(shuffle[1], -1).T.ravel()
            shuffled = [channels[index] for index in order]
            if shuffle[0] in foldable:
                traced[shuffle[0]] = shuffled
            else:
                readers.append(_gather_instead(Builder(model, node), source, shuffle[0], shuffled))
        elif is_op(node, "Concat") and not traced.keys().isdisjoint(node.inputs):
            traced[node.outputs[0]] = _channels(node.outputs[0], traced)
        elif is_op(node, "Split") and source in traced:
            ends = np.cumsum([0, *map(_width, node.outputs)])
            for output, (start, end) in zip(node.outputs, pairwise(ends), strict=True):
                traced[output] = traced[source][start:end]
        elif is_op(node, "Conv") and source in traced:
            readers.append((node, _reorder_weights(model, node, traced)))
    _connect(model, readers)
    return bool(readers)


def _width(value: ir.Value | None) -> int:
    shape = sizes(value) or ()
    return shape[1] if len(shape) == 4 else -1


def _works_on_channels(node: ir.Node | None, op_type: str) -> bool:
    if node is None or not is_op(node, op_type) or attribute(node, "axis") not in (1, -3):
        return False
    return all(_width(part) > 0 for part in (node.outputs if op_type == "Split" else node.inputs))


def _as_shuffle(node: ir.Node) -> tuple[ir.Value, int] | None:
    """The result and the groups of a Reshape, Transpose and Reshape that start at this node."""
    if not is_op(node, "Reshape"):
        return None
    chain = [node]
    for op_type in ("Transpose", "Reshape"):
        made = chain[-1].outputs[0]
        if made.is_graph_output() or len(made.uses()) != 1:
            return None
        chain += made.consumers()
        if not is_op(chain[-1], op_type) or chain[-1].graph is not node.graph:
            return None
    result = chain[2].outputs[0]
    before, grouped = sizes(node.inputs[0]) or (), sizes(node.outputs[0]) or ()
    if (
        (len(before), len(grouped)) != (4, 5)
        or -1 in (*before, *grouped)
        or (grouped[0], *grouped[3:]) != (before[0], *before[2:])
        or sizes(result) != before
        or list(attribute(chain[1], "perm", ())) != [0, 2, 1, 3, 4]
    ):
        return None
    return result, grouped[1]


def _foldable_values(graph: ir.Graph) -> set[ir.Value]:
    """The values that reach only convolutions and shuffles, however their channels get there."""
    foldable: set[ir.Value] = set()

    def absorbs(node: ir.Node, index: int) -> bool:
        if node.graph is not graph:
            return False
        if _works_on_channels(node, "Concat"):
            return node.outputs[0] in foldable
        if index != 0:
            return False
        if _as_shuffle(node):
            return True
        if _works_on_channels(node, "Split"):
            return foldable.issuperset(node.outputs)
        if not is_op(node, "Conv") or not all(v.is_initializer() for v in node.inputs[1:] if v):
            return False
        groups, result = attribute(node, "group", 1), node.outputs[0]
        is_depthwise = groups == _width(node.inputs[0]) == _width(result)
        return groups == 1 or (is_depthwise and result in foldable)

    for node in reversed(graph):
        for value in node.outputs:
            if not value.is_graph_output() and all(absorbs(*use) for use in value.uses()):
                foldable.add(value)
    return foldable


def _channels(value: ir.Value, traced: dict[ir.Value, Channels]) -> Channels:
    if value in traced:
        return traced[value]
    maker = producer_of(value)
    if maker is not None and _works_on_channels(maker, "Concat"):
        return [channel for part in maker.inputs if part for channel in _channels(part, traced)]
    return [(value, index) for index in range(_width(value))]


def _reorder_weights(
    model: ir.Model, conv: ir.Node, traced: dict[ir.Value, Channels]
) -> tuple[Run, ...]:
    """Returns the runs that the convolution must now read."""
    assert conv.inputs[0] is not None
    channels, build = traced[conv.inputs[0]], Builder(model, conv)
    order, runs = _in_runs(channels)
    is_dense = attribute(conv, "group", 1) == 1
    for position in (1,) if is_dense else (1, 2):
        if (tensor := constant_tensor(input_at(conv, position))) is not None:
            reordered = _reordered(tensor, order, axis=int(is_dense))
            conv.replace_input_with(position, build.constant(reordered))
    if not is_dense:  # Its results come out in the new order too.
        traced[conv.outputs[0]] = [(conv.outputs[0], int(index)) for index in np.argsort(order)]
    return runs


def _gather_instead(
    build: Builder, source: ir.Value, result: ir.Value, channels: Channels
) -> tuple[ir.Node, tuple[Run, ...]]:
    """Returns the node that must read the runs, and those."""
    order, runs = _in_runs(channels)
    batch, width, *pixels = sizes(result) or ()
    # With a row for each pixel, both transpositions are free. On four axes they would be real.
    first = build.node("Transpose", source, perm=[0, 2, 3, 1])
    rows = build("Reshape", first.outputs[0], [-1, width])
    rows = build("Gather", rows, np.argsort(order), axis=1)
    made = build("Transpose", build("Reshape", rows, [batch, *pixels, width]), perm=[0, 3, 1, 2])
    last = result.producer()
    assert last is not None
    replace_node(build.model, last, made)
    return first, runs


def _in_runs(channels: Channels) -> tuple[list[int], tuple[Run, ...]]:
    """The order that puts the channels in whole runs, and those runs."""
    sources = list(dict.fromkeys(source for source, _ in channels))
    places = [(sources.index(source), index) for source, index in channels]
    order = sorted(range(len(places)), key=places.__getitem__)
    runs = []
    steps = enumerate(sorted(places))
    for (source, _), run in groupby(steps, lambda step: (step[1][0], step[1][1] - step[0])):
        indices = [index for _, (_, index) in run]
        runs.append((sources[source], indices[0], indices[-1] + 1))
    return order, tuple(runs)


def _reordered(tensor: ir.TensorProtocol, order: list[int], axis: int) -> ir.TensorProtocol:
    return lazy_tensor(lambda: tensor.numpy().take(order, axis), tensor.dtype, tensor.shape.numpy())


def _connect(model: ir.Model, readers: Sequence[tuple[ir.Node, tuple[Run, ...]]]) -> None:
    """Split each source once, and join what each reader takes."""
    cuts: dict[ir.Value, set[int]] = defaultdict(set)
    for _, runs in readers:
        for source, start, end in runs:
            cuts[source] |= {0, start, end, _width(source)}
    pieces: dict[ir.Value, dict[int, ir.Value]] = {}  # By their first channel.
    joined: dict[tuple[Run, ...], ir.Value] = {}
    for reader, runs in readers:
        if runs in joined:
            reader.replace_input_with(0, joined[runs])
            continue
        build, parts = Builder(model, reader), []
        for source, start, end in runs:
            if (start, end) == (0, _width(source)):
                parts.append(source)
                continue
            if source not in pieces:
                pieces[source] = _split(build, source, sorted(cuts[source]))
            parts += [piece for first, piece in pieces[source].items() if start <= first < end]
        joined[runs] = build("Concat", *parts, axis=1) if parts[1:] else parts[0]
        reader.replace_input_with(0, joined[runs])


def _split(build: Builder, source: ir.Value, cuts: list[int]) -> dict[int, ir.Value]:
    widths = np.diff(cuts).tolist()
    if opset_of(build.model) < 13:
        node = build.node("Split", source, outputs=len(widths), axis=1, split=widths)
    else:
        node = build.node("Split", source, widths, outputs=len(widths), axis=1)
    return dict(zip(cuts, node.outputs, strict=False))
