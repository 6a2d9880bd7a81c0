"""Keeping the channels last, as OpenVINO's convolutions have them.

A transposition beside a convolution costs nothing. With an activation between, it is carried out.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from deployrt.extras import require

TO_LAST, TO_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)
_ELEMENTWISE = {
    *("Add", "Subtract", "Multiply", "Divide", "Maximum", "Minimum"),
    *("Relu", "PRelu", "Clamp", "Sigmoid", "Tanh", "SoftPlus", "Swish", "HSwish", "Mish"),
}


def take_channels_last(network: Any, images: Sequence[str]) -> Any:
    """Change the layout of these inputs. Preprocessing writes either as quickly."""
    openvino = require("openvino", None)
    steps = openvino.preprocess.PrePostProcessor(network)
    for name in images:
        steps.input(name).tensor().set_layout(openvino.Layout("NHWC"))
        steps.input(name).model().set_layout(openvino.Layout("NCHW"))
    return steps.build()


def replace_with_channels_last(network: Any, old: Any, new: Any) -> None:
    """``new`` makes what ``old`` does, with the channels last. The activation follows it there."""
    op = require("openvino.opset13", None)
    moved = _elementwise_followers(old)
    old.output(0).replace(new.output(0))
    for node in moved.values():
        for port in node.inputs():
            operand = port.get_source_output()
            source, shape = operand.get_node().name, list(operand.shape)
            if source != new.name and source not in moved and np.prod(shape) > 1:
                whole = op.reshape(operand, np.array([1] * (4 - len(shape)) + shape), False)
                port.replace_source_output(op.transpose(whole, np.array(TO_LAST)).output(0))
    for node in (new, *moved.values()):
        ports = [p for p in node.output(0).get_target_inputs() if p.get_node().name not in moved]
        back = op.transpose(node, np.array(TO_FIRST)).output(0) if ports else None
        for port in ports:
            port.replace_source_output(back)
    network.validate_nodes_and_infer_types()


def _elementwise_followers(start: Any) -> dict[str, Any]:
    shape, found, pending = start.get_output_partial_shape(0), dict[str, Any](), [start]
    while pending:
        for port in pending.pop().output(0).get_target_inputs():
            node = port.get_node()
            kind = node.get_type_name()
            if (
                kind in _ELEMENTWISE
                and node.name not in found
                and all(one.get_partial_shape().is_static for one in node.inputs())
                and node.get_output_partial_shape(0) == shape
                # A slope for each channel is matched to the second axis.
                and not (kind == "PRelu" and np.prod(list(node.get_input_shape(1))) > 1)
            ):
                found[node.name] = node
                pending.append(node)
    return found
