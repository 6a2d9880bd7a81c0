"""Recurrent layers."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from deployrt.formats.paddle.builder import GraphBuilder, Tensor
from deployrt.formats.paddle.operators.indexing import sliced
from deployrt.formats.paddle.operators.registry import Call, converts


class _Cell(NamedTuple):
    operator: str
    gates: tuple[int, ...]  # Paddle's gates, in ONNX's order.
    attributes: dict[str, Any]


_CELLS = {
    "LSTM": _Cell("LSTM", (0, 3, 1, 2), {}),
    "GRU": _Cell("GRU", (1, 0, 2), {"linear_before_reset": 1}),
    "RNN_TANH": _Cell("RNN", (0,), {}),
    "RNN_RELU": _Cell("RNN", (0,), {"activations": ["Relu"]}),
}


@converts("rnn", outputs="Out State")
def rnn(graph: GraphBuilder, op: Call) -> list[Tensor]:
    """Tensors are [step, batch, feature]."""
    x, cell, hidden = op["Input"], _CELLS[op.attributes["mode"]], op.attributes["hidden_size"]
    layers, directions = op.get("num_layers", 1), 2 if op.get("is_bidirec", False) else 1
    attributes = cell.attributes | {"hidden_size": hidden}
    if directions == 2:
        attributes["direction"] = "bidirectional"
        if "activations" in attributes:
            attributes["activations"] = attributes["activations"] * 2
    if op.override("SequenceLength"):
        raise ValueError("its sequences have lengths of their own")
    ends = []
    for layer in range(layers):
        first, last = layer * directions, (layer + 1) * directions
        weights = map(graph.constant, _weights(op, cell, range(first, last), layers * directions))
        starts = [
            sliced(graph, state, [0], [first], [last], [1]) for state in op.inputs["PreState"]
        ]
        inputs = [x, *weights, None, *starts]
        steps, *states = graph.add_many(cell.operator, inputs, 1 + len(starts), attributes)
        steps = graph.add("Transpose", steps, perm=[0, 2, 1, 3])
        shape = [*x.shape[:2], directions * hidden]
        x = graph.add("Reshape", steps, graph.vector([0, 0, -1]), result_shape=shape)
        ends.append(states)
    return [x, *(graph.add("Concat", *each, axis=0) for each in zip(*ends, strict=True))]


def _weights(op: Call, cell: _Cell, units: range, all_units: int) -> list[np.ndarray]:
    """One layer's input matrices, hidden matrices and biases, each stacked by direction.

    Paddle lists both matrices of every layer and direction, and then their biases in that order.
    """

    def stacked(offset: int) -> np.ndarray:
        arrays = [op.inputs["WeightList"][offset + 2 * unit].constant for unit in units]
        if any(array is None for array in arrays):
            raise ValueError("its weights are computed at run time")
        by_gate = np.split(np.array(arrays), len(cell.gates), axis=1)
        return np.concatenate([by_gate[gate] for gate in cell.gates], axis=1)

    biases = [stacked(2 * all_units), stacked(2 * all_units + 1)]
    return [stacked(0), stacked(1), np.concatenate(biases, axis=1)]
