"""Refuse what OpenVINO would run to other values, and no rewrite mends."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from deployrt.extras import install_hint
from deployrt.graph.editing import attribute, constant, is_op, sizes, unsupported

_ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Mod", "Pow", "Equal", "Greater", "Less", "Gather")
_NO_LIMIT = 1 << 62  # Numbers from here on stand for "to the end", and may be cut.


def refuse_for_openvino(model: ir.Model) -> None:
    for node in model.graph.all_nodes():
        if feature := _wrong_feature(node):
            raise unsupported(
                node,
                f"has {feature}, for which OpenVINO gives wrong values. "
                f"ONNX Runtime is right. If it is missing: {install_hint('onnxruntime')}",
            )


def _wrong_feature(node: ir.Node) -> str | None:
    if is_op(node, "RoiAlign") and attribute(node, "mode") == "max":
        return 'mode="max"'
    if is_op(node, "Resize"):
        mode = attribute(node, "mode", "nearest")
        is_filtered = mode == "cubic" or (mode == "linear" and _may_shrink(node))
        if attribute(node, "antialias") and is_filtered:
            return "antialias"
        if attribute(node, "exclude_outside") and mode == "cubic":
            return "exclude_outside"
        if attribute(node, "keep_aspect_ratio_policy", "stretch") != "stretch":
            return "keep_aspect_ratio_policy"
    if is_op(node, *_ARITHMETIC) and any(map(_is_beyond_int32, node.inputs)):
        return "a constant beyond 32 bits"
    return None


def _may_shrink(node: ir.Node) -> bool:
    before, after = sizes(node.inputs[0]), sizes(node.outputs[0])
    if not before or not after:
        return True
    return any(not 0 < old <= new for old, new in zip(before[1:], after[1:], strict=True))


def _is_beyond_int32(value: ir.Value | None) -> bool:
    array = constant(value) if value is not None and value.dtype == ir.DataType.INT64 else None
    if array is None:
        return False
    size = np.abs(array.astype(np.float64))
    return bool(((array != array.astype(np.int32)) & (size < _NO_LIMIT)).any())
