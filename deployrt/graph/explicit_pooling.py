"""Spell out the padding that a pool's ``ceil_mode`` implies, where OpenVINO implies another.

It keeps a last MaxPool window that lies wholly in the padding, and an AveragePool that counts its
padding also counts what hangs over that.
"""

from __future__ import annotations

import onnx_ir as ir

from deployrt.graph.editing import Builder, attribute, is_op, opset_of, set_attribute, sizes


def make_pooling_explicit(model: ir.Model) -> bool:
    pools = [
        node
        for node in model.graph.all_nodes()
        if is_op(node, "AveragePool", "MaxPool")
        and attribute(node, "ceil_mode")
        and attribute(node, "auto_pad", "NOTSET") == "NOTSET"
    ]
    return sum(_make_explicit(model, node) for node in pools) > 0


def _make_explicit(model: ir.Model, pool: ir.Node) -> bool:
    kernel = attribute(pool, "kernel_shape")
    rank = len(kernel)
    strides, dilations = (attribute(pool, name, [1] * rank) for name in ("strides", "dilations"))
    pads = list(attribute(pool, "pads", [0] * 2 * rank))
    lengths = (sizes(pool.inputs[0]) or (-1,) * rank)[-rank:]
    counts_padding = bool(attribute(pool, "count_include_pad")) and any(pads)
    ends, differs = [], False
    for axis, (length, stride) in enumerate(zip(lengths, strides, strict=True)):
        window, (before, after) = (kernel[axis] - 1) * dilations[axis] + 1, pads[axis::rank]
        # Rounding down with this much gives the windows that start before the padding does.
        ends.append(max(after, min(after + stride - 1, window - 1)))
        overhang = stride - 1 if length < 0 else -(length + before + after - window) % stride
        if counts_padding:
            differs |= overhang > 0
        elif is_op(pool, "MaxPool"):
            differs |= after + overhang >= window
    if not differs:
        return False
    starts = pads[:rank]
    if counts_padding:
        build, widths = Builder(model, pool), [0, 0, *starts, 0, 0, *pads[rank:]]
        if opset_of(model) < 11:
            pool.replace_input_with(0, build("Pad", pool.inputs[0], pads=widths))
        else:
            pool.replace_input_with(0, build("Pad", pool.inputs[0], widths))
        starts, ends = [0] * rank, [end - pad for end, pad in zip(ends, pads[rank:], strict=True)]
        set_attribute(pool, "count_include_pad", 0)
    set_attribute(pool, "pads", starts + ends)
    set_attribute(pool, "ceil_mode", 0)
    return True
