"""Refuse here what the target's parser would refuse later, on another machine."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from deployrt.errors import UnsupportedModelError
from deployrt.export.targets import ADDED_IN_8_2, TARGETS, Limits
from deployrt.graph.editing import (
    attribute,
    constant,
    constant_tensor,
    input_at,
    is_op,
    producer_of,
)

_MAX_NAMED = 5
_CONSTANT_IN_8_0 = (
    ("Clip", 1, "lower limit"),
    ("Clip", 2, "upper limit"),
    ("Pad", 1, "amounts"),
    ("Pad", 2, "value"),
    ("Resize", 2, "scales"),
    ("Slice", 3, "axes"),
)


def check_graph(model: ir.Model, limits: Limits, name: str) -> list[str]:
    """Raise for nodes that the target cannot take. Returns notes on those we cannot judge."""
    nodes = list(model.graph.all_nodes())
    if problems := _list_problems(model, lambda node: _problem(node, limits)):
        later = list(TARGETS.values())[list(TARGETS).index(limits.name) + 1 :]
        able = next(one for one in later if not any(_problem(node, one) for node in nodes))
        raise UnsupportedModelError(
            f"{name} cannot be exported for {limits.name}: {problems}. The first target that "
            f"takes such nodes is {able.name}."
        )
    custom = sorted({node.op_type for node in nodes if node.domain} - set(limits.plugins))
    return [f"{op} is a custom operator. The target needs its own code for it." for op in custom]


def problems_on_8_0(model: ir.Model) -> str:
    """What TensorRT 8.0 would refuse or misread in a graph that fits 8.2. Empty if nothing."""
    return _list_problems(model, _problem_on_8_0)


def _list_problems(model: ir.Model, judge: Callable[[ir.Node], str | None]) -> str:
    problems = [
        f"the {node.op_type} node {node.name!r} {problem}"
        for node in model.graph.all_nodes()
        if (problem := judge(node))
    ]
    more = f"; and {len(problems) - _MAX_NAMED} more" if problems[_MAX_NAMED:] else ""
    return "; ".join(problems[:_MAX_NAMED]) + more


def _problem_on_8_0(node: ir.Node) -> str | None:
    if is_op(node, *ADDED_IN_8_2):
        return "is an operator that it does not parse"
    for op_type, index, role in _CONSTANT_IN_8_0:
        value = input_at(node, index) if is_op(node, op_type) else None
        if value is not None and constant_tensor(value) is None:
            return f"computes its {role}, which must be an initializer"
    if is_op(node, "Gather", "GatherElements"):
        indices = constant(input_at(node, 1))
        if indices is not None and (indices < 0).any():
            return "has a negative index"
    if is_op(node, "Pad"):
        pads = np.reshape(attribute(node, "pads", constant(input_at(node, 1))), (2, -1))
        fill = attribute(node, "value", constant(input_at(node, 2)))
        if attribute(node, "mode", "constant") != "constant" or np.any(fill) or pads[:, :-2].any():
            return "adds more than zeros to the last two axes"
    return None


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
