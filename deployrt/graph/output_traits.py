"""Why two right backends may give different outputs for a graph."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import onnx_ir as ir

from deployrt.graph.editing import attribute, has_subgraph, input_at, is_op

_RANDOM = (
    *("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike"),
    *("RandomUniform", "RandomUniformLike"),
)
_SELECTING = ("Compress", "NonMaxSuppression", "NonZero", "TopK", "Unique")
_QUANTISING = ("DynamicQuantizeLinear", "QuantizeLinear", "QLinearConv", "QLinearMatMul")
_HALVES = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16)


@dataclass(frozen=True)
class Traits:
    coarse: bool = False  # Somewhere it computes in 8 or 16 bits.
    ranks: bool = False  # It has a TopK, which may take any of several equal values.
    random: frozenset[str] = frozenset()  # The outputs that follow a random operator.
    # The outputs that follow a ranking or a threshold, so that rows may swap, appear or vanish.
    selected: frozenset[str] = frozenset()


def find_traits(model: ir.Model) -> Traits:
    """The model's nodes must be in order, and its functions inlined."""
    return Traits(
        coarse=any(map(_rounds_coarsely, model.graph.all_nodes())),
        ranks=any(is_op(node, "TopK") for node in model.graph.all_nodes()),
        random=_outputs_after(model.graph, _is_random),
        selected=_outputs_after(model.graph, lambda node: is_op(node, *_SELECTING)),
    )


def _rounds_coarsely(node: ir.Node) -> bool:
    types = [value.dtype for value in node.inputs if value is not None]
    types += [attribute(node, "to")] if is_op(node, "Cast") else []
    return node.op_type in _QUANTISING or any(dtype in _HALVES for dtype in types)


def _is_random(node: ir.Node) -> bool:
    return is_op(node, *_RANDOM) or (is_op(node, "Dropout") and input_at(node, 2) is not None)


def _outputs_after(graph: ir.Graph, is_cause: Callable[[ir.Node], bool]) -> frozenset[str]:
    reached: set[ir.Value | None] = set()
    for node in graph:
        nested = ir.traversal.RecursiveGraphIterator(ir.GraphView([], [], nodes=[node]))
        for part in nested if has_subgraph(node) else (node,):
            if is_cause(part) or not reached.isdisjoint(part.inputs):
                reached.update(node.outputs)
    return frozenset(str(value.name) for value in graph.outputs if value in reached)
