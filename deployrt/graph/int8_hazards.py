"""Note in a quantised graph's metadata what may go wrong when it is computed in integers."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import constant, is_op
from deployrt.graph.quantised import (
    INTEGER_LAYERS,
    constant_levels,
    dequantiser_of,
    is_quantised_layer,
)
from deployrt.graph.target import INT8_HAZARD_KEY
from deployrt.graph.unsigned_activations import is_signed_quantiser

_LARGEST_SAFE_FACTOR = 64  # Twice 255 times this fits 16 bits.


def note_int8_hazards(model: ir.Model) -> None:
    nodes = list(model.graph.all_nodes())
    if any(map(is_signed_quantiser, nodes)) and any("Concat" in node.op_type for node in nodes):
        model.metadata_props[INT8_HAZARD_KEY] = "signed"
    elif any(map(_has_wide_products, nodes)):
        model.metadata_props[INT8_HAZARD_KEY] = "wide"


def _has_wide_products(node: ir.Node) -> bool:
    if is_op(node, *INTEGER_LAYERS):
        return _is_wide(constant(node.inputs[INTEGER_LAYERS[node.op_type]]))
    factor = dequantiser_of(node.inputs[1]) if is_quantised_layer(node) else None
    return factor is not None and _is_wide(constant_levels(factor))


def _is_wide(array: np.ndarray | None) -> bool:
    if array is None:
        return True
    middle = 128 if array.dtype == np.uint8 else 0
    return bool(np.abs(array.astype(np.int32) - middle).max(initial=0) > _LARGEST_SAFE_FACTOR)
