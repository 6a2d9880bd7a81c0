"""Which nodes must stay FP32 when the rest of a network runs in FP16, found by structure."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import constant_tensor, input_at, is_op, producer_of, reach, sizes

FLOAT32_NODES_KEY = "deployrt.float32_nodes"  # In metadata_props, as a JSON list.

_LAYERS = ("Conv", "ConvTranspose", "DeformConv", "Gemm", "MatMul", "Einsum", "GRU", "LSTM", "RNN")
_REARRANGING = ("Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Cast")
_SAMPLERS = ("GridSample", "RoiAlign", "MaxRoiPool")  # Input 1 holds their coordinates.
_HALF = np.finfo(np.float16)


def float32_nodes(model: ir.Model) -> set[str]:
    """Name the nodes with an FP32 result that FP16 would spoil. Types must have been inferred.

    They are the tail after the last learned layer, which decodes boxes; coordinates, for
    sampling or from sizes; sums of squares; and nodes with a constant that FP16 cannot hold.
    """
    nodes = list(model.graph)
    layers = {node for node in nodes if is_learned(node)}
    images = [value for value in model.graph.inputs if len(sizes(value) or range(4)) > 2]
    first_readers = [node for image in images for node in image.consumers()]
    body = reach(layers, _producers) & reach([*layers, *first_readers], _consumers)
    kept = (set(nodes) - body) | _coordinates(nodes, layers)
    for node in body:
        kept.update(_sum_of_squares(node))
        if not all(map(_fits_half, node.inputs)):
            kept.add(node)
    return {
        node.name
        for node in nodes
        if node in kept and node.name and any(v.dtype == ir.DataType.FLOAT for v in node.outputs)
    }


def tail_nodes(model: ir.Model) -> set[ir.Node]:
    """The nodes that no learned layer depends on."""
    layers = (node for node in model.graph if is_learned(node))
    return set(model.graph) - reach(layers, ir.Node.predecessors)


def precision_of(model: ir.Model) -> str:
    """What a graph's layers compute in, whatever its inputs' types."""
    layers = (node for node in model.graph if is_op(node, *_LAYERS))
    return (
        "fp16" if any(node.outputs[0].dtype == ir.DataType.FLOAT16 for node in layers) else "fp32"
    )


def is_learned(node: ir.Node) -> bool:
    if not is_op(node, *_LAYERS):
        return False
    weight = constant_tensor(input_at(node, 1))
    if weight is None:
        return True
    if is_op(node, "MatMul") and weight.shape.numpy() == (4, 4):
        return False  # Turns centres and sizes into corners.
    # The mean of a distribution over distances is written as a layer with one output.
    source = producer_of(node.inputs[0])
    while source is not None and is_op(source, *_REARRANGING):
        source = producer_of(source.inputs[0])
    return not (is_op(source, "Softmax") and weight.size == max(weight.shape.numpy(), default=1))


def _is_real(value: ir.Value | None) -> bool:
    """Whether rounding could travel along this value, as it cannot along sizes and indices."""
    return value is not None and (value.dtype is None or value.dtype.is_floating_point())


def _producers(node: ir.Node) -> list[ir.Node]:
    producers = (value.producer() for value in node.inputs if value and _is_real(value))
    return [producer for producer in producers if producer is not None]


def _consumers(node: ir.Node) -> list[ir.Node]:
    return [reader for value in node.outputs if _is_real(value) for reader in value.consumers()]


def _coordinates(nodes: list[ir.Node], layers: set[ir.Node]) -> set[ir.Node]:
    """The samplers, and all between a learned layer and a position that is sampled or indexed."""
    samplers = {node for node in nodes if is_op(node, *_SAMPLERS)}
    positions = [input_at(node, 1) for node in samplers]
    positions += [n.inputs[0] for n in nodes if is_op(n, "Cast") and not _is_real(n.outputs[0])]
    makers = {value.producer() for value in positions if value and _is_real(value)}
    stops = layers | samplers
    found = reach(
        (node for node in makers if node is not None and node not in stops),
        lambda node: set(_producers(node)) - stops,
    )
    # Interpolation weights come from the coordinates alone, by subtracting near-equal numbers.
    for node in nodes:
        sources = _producers(node)
        if is_op(node, "Add", "Sub") and sources and found.issuperset(sources):
            found.add(node)
    return found | samplers


def _sum_of_squares(node: ir.Node) -> list[ir.Node]:
    """A normalisation written out, from its square to its division: 256 squared overflows."""
    squares = is_op(node, "Pow") or (is_op(node, "Mul") and len(set(node.inputs)) == 1)
    chain = [node]
    while squares and len(readers := _consumers(chain[-1])) == 1:
        expected = (
            ("Add", "Sqrt", "Div", "Reciprocal") if chain[1:] else ("ReduceMean", "ReduceSum")
        )
        if not is_op(readers[0], *expected):
            break
        chain.append(readers[0])
        if is_op(readers[0], "Div", "Reciprocal"):
            break
    return chain if chain[1:] else []


def _fits_half(value: ir.Value | None) -> bool:
    tensor = constant_tensor(value)
    if tensor is None or tensor.dtype != ir.DataType.FLOAT or not tensor.size:
        return True
    data = tensor.numpy()
    largest = max(float(data.max()), -float(data.min()))
    if not np.isfinite(largest):
        largest = float(np.abs(data[np.isfinite(data)]).max(initial=0))
    vanishes = data.size == 1 and 0 < largest < float(_HALF.smallest_normal)
    return largest <= float(_HALF.max) and not vanishes
