"""TensorRT 8 merges a factor or an offset for each channel with the quantiser after it, and then
fails an assertion of its own. It merges no division, so one is put between them."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import Builder, constant_tensor, is_op, producer_of, replace_node, sizes
from deployrt.graph.fold_into_conv import Affine, as_affine
from deployrt.graph.quantised import LAYERS, leads_to_quantiser
from deployrt.graph.target import GAINS_KEY


def part_gains_from_quantisers(model: ir.Model) -> None:
    for node in list(model.graph):
        if (step := _channel_step(node)) is None:
            continue
        source, (gains, offsets) = step
        if not any(map(leads_to_quantiser, node.outputs[0].consumers())):
            continue
        build = Builder(model, node)
        if not offsets.any():  # This joins the kernel of the activation before it.
            with np.errstate(divide="ignore", over="ignore"):
                divisors = (1 / gains).astype(np.float32).reshape(1, -1, 1, 1)
            replace_node(model, node, build("Div", source, divisors))
        elif not _joins_a_layer(source):
            same = build(node.op_type, *node.inputs, **node.attributes)
            replace_node(model, node, build("Div", same, 1.0))
        else:
            continue
        model.metadata_props[GAINS_KEY] = "yes"


def _channel_step(node: ir.Node) -> tuple[ir.Value, Affine] | None:
    """What the node reads, and the factors and offsets, if they differ between channels."""
    source = next((one for one in node.inputs if one and constant_tensor(one) is None), None)
    shape = sizes(source) or ()
    if source is None or source.dtype != ir.DataType.FLOAT or len(shape) != 4 or shape[1] < 2:
        return None
    step = None if is_op(node, "Div") else as_affine(node, source, shape[1], len(shape))
    return (source, step) if step is not None and np.ptp(step, axis=1).any() else None


def _joins_a_layer(value: ir.Value) -> bool:
    """TensorRT folds a bias and a batch normalisation into the layer whose result they take."""
    if (node := producer_of(value)) is None or len(value.uses()) > 1:
        return False
    step = _channel_step(node)
    return is_op(node, *LAYERS) or (step is not None and _joins_a_layer(step[0]))
