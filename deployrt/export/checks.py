"""Refuse here what the target's parser would refuse later, on another machine."""

from __future__ import annotations

import onnx_ir as ir

from deployrt.errors import UnsupportedModelError
from deployrt.export.targets import Limits
from deployrt.graph.editing import (
    attribute,
    constant,
    constant_tensor,
    input_at,
    is_op,
    producer_of,
)

_MAX_NAMED = 5


def check_graph(model: ir.Model, limits: Limits, name: str) -> list[str]:
    """Raise for nodes that the target cannot take. Returns notes on those we cannot judge."""
    nodes = list(model.graph.all_nodes())
    problems = [
        f"the {node.op_type} node {node.name!r} {problem}"
        for node in nodes
        if (problem := _problem(node, limits))
    ]
    if problems:
        more = f"; and {len(problems) - _MAX_NAMED} more" if problems[_MAX_NAMED:] else ""
        raise UnsupportedModelError(
            f"{name} cannot be exported for {limits.name}: {'; '.join(problems[:_MAX_NAMED])}"
            f"{more}. Choose a newer target, or export the model again without them."
        )
    custom = sorted({node.op_type for node in nodes if node.domain} - set(limits.plugins))
    return [f"{op} is a custom operator. The target needs its own code for it." for op in custom]


def _problem(node: ir.Node, limits: Limits) -> str | None:
    if is_op(node, *limits.missing_ops):
        return "is an operator that it does not parse"
    if is_op(node, "TopK") and limits.max_top_k:
        count = constant(input_at(node, 1))
        if count is not None and count.max(initial=0) > limits.max_top_k:
            return f"asks for {count.max()} values, and the limit is {limits.max_top_k}"
        if count is None and "k" not in node.attributes and not limits.typed:
            return "has a K that is not constant"
    if limits.name != "tensorrt-8.2":
        return None
    if is_op(node, "Resize") and attribute(node, "mode") == "cubic":
        return "is cubic"
    if is_op(node, "Conv", "ConvTranspose"):
        for role, value in (("weights", input_at(node, 1)), ("bias", input_at(node, 2))):
            computed = value is not None and constant_tensor(value) is None
            if computed and not is_op(producer_of(value), "DequantizeLinear"):
                return f"computes its {role}, which must be an initializer"
    return None
