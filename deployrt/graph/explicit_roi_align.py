"""Spell out what OpenVINO's RoiAlign gets wrong about choosing its own number of samples.

It has another default than ONNX's ``sampling_ratio`` of 0, and gives NaN for a box with no area.
"""

from __future__ import annotations

import onnx_ir as ir

from deployrt.graph.editing import Builder, attribute, is_op, opset_of, replace_node


def make_roi_align_explicit(model: ir.Model) -> bool:
    changed = False
    default_space = "half_pixel" if opset_of(model) >= 16 else "output_half_pixel"
    for node in list(model.graph.all_nodes()):
        if not is_op(node, "RoiAlign") or attribute(node, "sampling_ratio"):
            continue
        space = attribute(node, "coordinate_transformation_mode", default_space)
        may_be_empty = space == "half_pixel"  # The other makes each box a pixel wide at least.
        if may_be_empty or "sampling_ratio" not in node.attributes:
            build = Builder(model, node)
            settings = {name: attr.value for name, attr in node.attributes.items()}
            pooled = build("RoiAlign", *node.inputs, **{**settings, "sampling_ratio": 0})
            if may_be_empty:
                zero = build("CastLike", 0.0, pooled)
                pooled = build("Where", build("Equal", pooled, pooled), pooled, zero)
            replace_node(model, node, pooled)
            changed = True
    return changed
