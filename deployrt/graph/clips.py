"""TensorRT 8.5 moves a quantiser in front of a Clip, and then holds the levels to the bounds that
were meant for real values. A Max and a Min mean the same, and are no activation to it."""

from __future__ import annotations

import onnx_ir as ir

from deployrt.graph.editing import Builder, input_at, is_op, replace_node


def spell_out_clips(model: ir.Model) -> None:
    """ReLU6 too: the fault spares it only where TensorRT has made it part of a convolution."""
    for node in [one for one in model.graph if is_op(one, "Clip")]:
        value, build = node.inputs[0], Builder(model, node)
        assert value is not None
        for operator, bound in (("Max", input_at(node, 1)), ("Min", input_at(node, 2))):
            if bound is not None:
                value = build(operator, value, bound)
        if value is not node.inputs[0]:
            replace_node(model, node, value)
