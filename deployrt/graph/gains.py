"""TensorRT 8 merges a factor for each channel with the quantiser after it, and then fails an
assertion of its own. As a depthwise convolution the factors mean the same, and stay apart."""

from __future__ import annotations

import onnx_ir as ir

from deployrt.graph.editing import Builder, constant, is_op, replace_node, sizes
from deployrt.graph.target import GAINS_KEY


def part_gains_from_quantisers(model: ir.Model) -> None:
    for node in [one for one in model.graph if is_op(one, "Mul")]:
        gains, shape = constant(node.inputs[1]), sizes(node.inputs[0]) or ()
        if gains is None or len(shape) != 4 or gains.shape != (1, shape[1], 1, 1):
            continue
        if any(is_op(reader, "QuantizeLinear") for reader in node.outputs[0].consumers()):
            filters, build = gains.reshape(-1, 1, 1, 1), Builder(model, node)
            scaled = build("Conv", node.inputs[0], filters, group=gains.size, kernel_shape=[1, 1])
            replace_node(model, node, scaled)
            model.metadata_props[GAINS_KEY] = "yes"
