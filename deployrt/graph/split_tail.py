"""Part a graph into its learned layers and the decoding after them, for two precisions."""

from __future__ import annotations

import onnx_ir as ir

from deployrt.graph.editing import constant_tensor, has_subgraph, unsupported
from deployrt.graph.precision import tail_nodes


def keep_part(model: ir.Model, part: str) -> None:
    """``part`` is "body" or "tail". The tail's inputs are the body's outputs and the model's
    inputs. An output of the model is in one of them. Dead nodes are left for a later pass."""
    graph, tail = model.graph, tail_nodes(model)
    if nested := next(filter(has_subgraph, graph), None):
        raise unsupported(nested, "holds a graph of its own, so decoding cannot be kept in FP32")
    read = (value for node in graph if node in tail for value in node.inputs)
    border = [
        value
        for value in dict.fromkeys(read)
        if value is not None
        and constant_tensor(value) is None
        and not value.is_graph_input()
        and value.producer() not in tail
    ]
    outputs = [value for value in graph.outputs if (value.producer() in tail) == (part == "tail")]
    graph.outputs.clear()
    graph.outputs.extend(outputs if part == "tail" else dict.fromkeys([*outputs, *border]))
    if part == "tail":
        for value in border:
            twin = ir.Value(name=value.name, type=value.type, shape=value.shape)
            value.name = None
            value.replace_all_uses_with(twin)
            graph.inputs.append(twin)
