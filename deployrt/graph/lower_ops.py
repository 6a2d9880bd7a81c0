"""Rewrite operators that a consumer lacks in terms of older ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from functools import partial

import numpy as np
import onnx_ir as ir

from deployrt.graph.conv_products import is_lowerable_conv, lower_conv
from deployrt.graph.deform_conv import lower_deform_conv
from deployrt.graph.editing import (
    Builder,
    attribute,
    constant,
    input_at,
    is_op,
    opset_of,
    replace_node,
    sizes,
    unsupported,
)
from deployrt.graph.sampling import lower_grid_sample

Lowering = Callable[[Builder, ir.Node], ir.Value]


def lower_ops(model: ir.Model, op_types: Collection[str], channels_last: bool = False) -> bool:
    """Replace each node of these types, in subgraphs too."""
    # GridSample raises the graph to opset 16, which is only a small step from 13.
    use_grid_sample = "GridSample" not in op_types and opset_of(model) >= 13
    rules: dict[str, Lowering] = {
        **_RULES,
        "Conv": lower_conv,
        "DeformConv": partial(
            lower_deform_conv, use_grid_sample=use_grid_sample, channels_last=channels_last
        ),
    }
    nodes = [node for node in model.graph.all_nodes() if is_op(node, *op_types)]
    nodes = [node for node in nodes if node.op_type != "Conv" or is_lowerable_conv(node)]
    for node in nodes:
        if node.op_type not in rules:
            raise unsupported(node, "is not available on this target, and has no replacement")
        if any(extra.uses() or extra.is_graph_output() for extra in node.outputs[1:]):
            raise unsupported(node, "cannot be rewritten while its optional outputs are used")
        replace_node(model, node, rules[node.op_type](Builder(model, node), node))
    return bool(nodes)


def _dtype(node: ir.Node, index: int = 0) -> ir.DataType:
    for value in (node.inputs[index], node.outputs[0]):
        if value is not None and value.dtype is not None:
            return value.dtype
    raise unsupported(node, "cannot be rewritten, because the model does not give its type")


def _number(node: ir.Node, number: float) -> np.ndarray:
    return np.array(number, _dtype(node).numpy())


def _hard_swish(build: Builder, node: ir.Node) -> ir.Value:
    x = node.inputs[0]
    return build("Mul", x, build("HardSigmoid", x, alpha=1 / 6, beta=0.5))


def _hard_sigmoid(build: Builder, node: ir.Node) -> ir.Value:
    x, number = node.inputs[0], partial(_number, node)
    slope, offset = attribute(node, "alpha", 0.2), attribute(node, "beta", 0.5)
    if math.isclose(slope, 1 / 6, rel_tol=1e-6) and offset == 0.5:
        # Hard swish's, in a form that OpenVINO fuses into the convolution before it.
        ramp = build("Min", build("Relu", build("Add", x, number(3))), number(6))
        return build("Div", ramp, number(6))
    line = build("Add", build("Mul", x, number(slope)), number(offset))
    return build("Min", build("Relu", line), number(1))


def _mish(build: Builder, node: ir.Node) -> ir.Value:
    x = node.inputs[0]
    return build("Mul", x, build("Tanh", build("Softplus", x)))


def _swish(build: Builder, node: ir.Node) -> ir.Value:
    x, alpha = node.inputs[0], _number(node, attribute(node, "alpha", 1.0))
    return build("Mul", x, build("Sigmoid", build("Mul", x, alpha)))


def _gelu(build: Builder, node: ir.Node) -> ir.Value:
    x, number = node.inputs[0], partial(_number, node)
    if attribute(node, "approximate") == "tanh":
        cubic = build("Add", x, build("Mul", build("Pow", x, number(3)), number(0.044715)))
        curve = build("Tanh", build("Mul", cubic, number(math.sqrt(2 / math.pi))))
    else:
        curve = build("Erf", build("Div", x, number(math.sqrt(2))))
    return build("Mul", build("Mul", x, build("Add", curve, number(1))), number(0.5))


def _layer_norm(build: Builder, node: ir.Node) -> ir.Value:
    axis, shape = attribute(node, "axis", -1), sizes(node.inputs[0])
    if axis >= 0:
        if shape is None:
            raise unsupported(node, "cannot be rewritten, because the model does not give its rank")
        axis -= len(shape)
    axes = list(range(axis, 0))
    x = build.cast(node.inputs[0], ir.DataType.FLOAT)
    centred = build("Sub", x, build.along("ReduceMean", x, axes))
    variance = build.along("ReduceMean", build("Pow", centred, 2.0), axes)
    deviation = build("Sqrt", build("Add", variance, attribute(node, "epsilon", 1e-5)))
    unit = build.cast(build("Div", centred, deviation), _dtype(node, 1))
    scaled = build("Mul", unit, node.inputs[1])
    return scaled if input_at(node, 2) is None else build("Add", scaled, node.inputs[2])


def _group_norm(build: Builder, node: ir.Node) -> ir.Value:
    x, gain, shift = node.inputs
    assert x is not None and gain is not None and shift is not None
    groups, epsilon = attribute(node, "num_groups"), attribute(node, "epsilon", 1e-5)
    ones, zeros = (np.full(groups, _number(node, fill)) for fill in (1, 0))
    grouped = build.reshape(x, 0, groups, -1)
    unit = build("InstanceNormalization", grouped, ones, zeros, epsilon=epsilon)
    # There is a gain for each group in opset 18, and for each channel from 21.
    unit = build.reshape(unit, 0, build.dims(gain, 0), -1)
    scaled = build("Mul", unit, build.reshape(gain, -1, 1))
    return build("Reshape", build("Add", scaled, build.reshape(shift, -1, 1)), build("Shape", x))


def _mod(build: Builder, node: ir.Node) -> ir.Value:
    (a, b), dtype = node.inputs, _dtype(node)
    if dtype.is_floating_point():
        quotient = build("Div", a, b)
        whole = build("Mul", build("Floor", build("Abs", quotient)), build("Sign", quotient))
        return build("Sub", a, build("Mul", whole, b))
    if dtype.bitwidth < 32:  # Before opset 14 there is no arithmetic on these.
        a, b = (build.cast(value, ir.DataType.INT32) for value in (a, b))

    def remainder(dividend: ir.Value | None) -> ir.Value:
        return build("Sub", dividend, build("Mul", build("Div", dividend, b), b))

    result = remainder(a)
    if dtype.is_signed() and not attribute(node, "fmod"):
        # Division rounds towards zero, while this remainder takes the divisor's sign.
        result = remainder(build("Add", result, b))
    return build.cast(result, dtype)


def _is_nan(build: Builder, node: ir.Node) -> ir.Value:
    return build("Not", build("Equal", node.inputs[0], node.inputs[0]))


def _reciprocal(build: Builder, node: ir.Node) -> ir.Value:
    return build("Div", _number(node, 1), node.inputs[0])


def _cast_like(build: Builder, node: ir.Node) -> ir.Value:
    return build.cast(node.inputs[0], _dtype(node, 1))


def _trilu(build: Builder, node: ir.Node) -> ir.Value:
    x = node.inputs[0]
    assert x is not None
    diagonal = 0 if input_at(node, 1) is None else constant(node.inputs[1])
    if diagonal is None:
        raise unsupported(node, "can only be rewritten with a constant diagonal")
    rows = build.reshape(build.indices(build.dims(x, -2)), -1, 1)
    distance = build("Sub", build.indices(build.dims(x, -1)), rows)
    outside = build("Less" if attribute(node, "upper", 1) else "Greater", distance, diagonal)
    return build("Where", outside, _number(node, 0), x)


_RULES: dict[str, Lowering] = {
    "CastLike": _cast_like,
    "Gelu": _gelu,
    "GridSample": lower_grid_sample,
    "GroupNormalization": _group_norm,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": _hard_swish,
    "IsNaN": _is_nan,
    "LayerNormalization": _layer_norm,
    "Mish": _mish,
    "Mod": _mod,
    "Reciprocal": _reciprocal,
    "Swish": _swish,
    "Trilu": _trilu,
}
LOWERABLE = frozenset({*_RULES, "DeformConv"})
