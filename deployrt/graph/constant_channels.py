"""Take constant channels, such as CoordConv's, out of a convolution's input.

Their share of the result is the same for every image, so a backend works it out once, and no
longer copies the other channels to join them.
"""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import (
    Builder,
    attribute,
    constant,
    constant_tensor,
    is_op,
    lazy_tensor,
    producer_of,
    replace_node,
)


def separate_constant_channels(model: ir.Model) -> bool:
    convolutions = [node for node in model.graph if is_op(node, "Conv")]
    return sum(_separate(model, conv) for conv in convolutions) > 0


def _separate(model: ir.Model, conv: ir.Node) -> bool:
    join = producer_of(conv.inputs[0])
    if join is None or not is_op(join, "Concat") or attribute(join, "axis") != 1:
        return False
    varying, fixed = list(join.inputs), list[np.ndarray]()
    while varying and (array := constant(varying[-1])) is not None:
        fixed.insert(0, array)
        varying.pop()
    count = sum(array.shape[1] for array in fixed)
    weight = constant_tensor(conv.inputs[1]) if count and varying else None
    if weight is None or attribute(conv, "group", 1) != 1:
        return False
    build = Builder(model, conv)
    settings = {name: attr.value for name, attr in conv.attributes.items()}
    own, theirs = _part(weight, slice(None, -count)), _part(weight, slice(-count, None))
    rest = build("Concat", *varying, axis=1) if varying[1:] else varying[0]
    share = build("Conv", np.concatenate(fixed, axis=1), theirs, *conv.inputs[2:], **settings)
    replace_node(model, conv, build("Add", build("Conv", rest, own, **settings), share))
    return True


def _part(weight: ir.TensorProtocol, channels: slice) -> ir.TensorProtocol:
    filters, width, *kernel = weight.shape.numpy()
    shape = filters, len(range(width)[channels]), *kernel
    return lazy_tensor(lambda: weight.numpy()[:, channels], weight.dtype, shape)
