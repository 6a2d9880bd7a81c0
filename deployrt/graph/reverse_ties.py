"""Make TopK prefer the last of equal values, to show which results depend on a tie."""

from __future__ import annotations

import onnx_ir as ir

from deployrt.graph.editing import Builder, attribute, is_op, opset_of, replace_node


def reverse_ties(model: ir.Model) -> bool:
    nodes = model.graph.all_nodes() if opset_of(model) >= 11 else ()
    rankings = [node for node in nodes if is_op(node, "TopK")]
    for node in rankings:
        build, axis = Builder(model, node), attribute(node, "axis", -1)
        scores, count = node.inputs
        last = build("Sub", build("Gather", build("Shape", scores), axis), 1)
        backwards = build("Gather", scores, build("Range", last, -1, -1), axis=axis)
        settings = {name: attr.value for name, attr in node.attributes.items()}
        values, places = build.node("TopK", backwards, count, outputs=2, **settings).outputs
        replace_node(model, node, values, build("Sub", last, places))
    return bool(rankings)
