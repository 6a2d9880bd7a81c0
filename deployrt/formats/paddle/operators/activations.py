"""Functions of one tensor."""

from __future__ import annotations

import math

from deployrt.formats.paddle.builder import GraphBuilder, Tensor
from deployrt.formats.paddle.operators.layout import reshape_to
from deployrt.formats.paddle.operators.registry import Call, converts, positive_axis

_SAME_IN_ONNX = {
    "abs": "Abs",
    "acos": "Acos",
    "asin": "Asin",
    "atan": "Atan",
    "ceil": "Ceil",
    "cos": "Cos",
    "erf": "Erf",
    "exp": "Exp",
    "floor": "Floor",
    "log": "Log",
    "reciprocal": "Reciprocal",
    "relu": "Relu",
    "sigmoid": "Sigmoid",
    "sign": "Sign",
    "sin": "Sin",
    "softsign": "Softsign",
    "sqrt": "Sqrt",
    "tan": "Tan",
    "tanh": "Tanh",
}


@converts(*_SAME_IN_ONNX)
def unary(graph: GraphBuilder, op: Call) -> Tensor:
    return graph.add(_SAME_IN_ONNX[op.type], op["X"])


@converts("square")
def square(graph: GraphBuilder, op: Call) -> Tensor:
    return graph.add("Mul", op["X"], op["X"])


@converts("rsqrt")
def reciprocal_root(graph: GraphBuilder, op: Call) -> Tensor:
    return graph.add("Reciprocal", graph.add("Sqrt", op["X"]))


@converts("log2", "log10")
def logarithm(graph: GraphBuilder, op: Call) -> Tensor:
    of_base = graph.constant(math.log(int(op.type.removeprefix("log"))), op.dtype)
    return graph.add("Div", graph.add("Log", op["X"]), of_base)


@converts("gelu")
def gelu(graph: GraphBuilder, op: Call) -> Tensor:
    """Written out in the form that the runtimes fuse again."""
    x = op["X"]

    def apply(operator: str, tensor: Tensor, number: float) -> Tensor:
        return graph.add(operator, tensor, graph.constant(number, x.dtype))

    if op.get("approximate", False):
        cubic = graph.add("Add", x, apply("Mul", apply("Pow", x, 3), 0.044715))
        curve = graph.add("Tanh", apply("Mul", cubic, math.sqrt(2 / math.pi)))
    else:
        curve = graph.add("Erf", apply("Div", x, math.sqrt(2)))
    return apply("Mul", graph.add("Mul", x, apply("Add", curve, 1)), 0.5)


@converts("elu")
def elu(graph: GraphBuilder, op: Call) -> Tensor:
    return graph.add("Elu", op["X"], alpha=float(op.get("alpha", 1)))


@converts("selu")
def selu(graph: GraphBuilder, op: Call) -> Tensor:
    given = op.attributes
    return graph.add("Selu", op["X"], alpha=float(given["alpha"]), gamma=float(given["scale"]))


@converts("prelu")
def prelu(graph: GraphBuilder, op: Call) -> Tensor:
    x, slope = op["X"], op["Alpha"]
    if op.get("mode", "all") != "element":
        is_last = op.get("data_format", "NCHW") in ("NLC", "NHWC", "NDHWC")
        slope = reshape_to(graph, slope, [-1] + [1] * (0 if is_last else x.rank - 2))
    return graph.add("PRelu", x, slope)


@converts("brelu")
def hard_tanh(graph: GraphBuilder, op: Call) -> Tensor:
    limits = (op.scalar(graph, op.dtype, name) for name in ("t_min", "t_max"))
    return graph.add("Clip", op["X"], *limits)


@converts("leaky_relu")
def leaky_relu(graph: GraphBuilder, op: Call) -> Tensor:
    return graph.add("LeakyRelu", op["X"], alpha=float(op.get("alpha", 0.02)))


@converts("relu6")
def relu6(graph: GraphBuilder, op: Call) -> Tensor:
    limits = (graph.constant(limit, op.dtype) for limit in (0, op.get("threshold", 6)))
    return graph.add("Clip", op["X"], *limits)


@converts("swish", "silu")
def swish(graph: GraphBuilder, op: Call) -> Tensor:
    x, beta = op["X"], op.get("beta", 1)  # Paddle 2.6 leaves beta out.
    gate = x if beta == 1 else graph.add("Mul", x, graph.constant(beta, x.dtype))
    return graph.add("Mul", x, graph.add("Sigmoid", gate))


@converts("hard_sigmoid")
def hard_sigmoid(graph: GraphBuilder, op: Call) -> Tensor:
    slope, offset = float(op.get("slope", 0.2)), float(op.get("offset", 0.5))
    return graph.add("HardSigmoid", op["X"], alpha=slope, beta=offset)


@converts("hard_swish")
def hard_swish(graph: GraphBuilder, op: Call) -> Tensor:
    """x * clip(x + offset, 0, threshold) / scale"""
    x, threshold, scale = op["X"], op.get("threshold", 6), op.get("scale", 6)
    gate = graph.add("HardSigmoid", x, alpha=1 / threshold, beta=op.get("offset", 3) / threshold)
    if threshold != scale:
        gate = graph.add("Mul", gate, graph.constant(threshold / scale, x.dtype))
    return graph.add("Mul", x, gate)


@converts("softplus")
def softplus(graph: GraphBuilder, op: Call) -> Tensor:
    x, beta = op["X"], graph.constant(op.get("beta", 1), op.dtype)
    if op.get("beta", 1) == 1:
        return _softplus(graph, x, op.get("threshold", 20))
    scaled = _softplus(graph, graph.add("Mul", x, beta), op.get("threshold", 20))
    return graph.add("Div", scaled, beta)


@converts("mish")
def mish(graph: GraphBuilder, op: Call) -> Tensor:
    soft = _softplus(graph, op["X"], op.get("threshold", op.get("lambda", 20)))
    return graph.add("Mul", op["X"], graph.add("Tanh", soft))


def _softplus(graph: GraphBuilder, x: Tensor, threshold: float) -> Tensor:
    soft = graph.add("Softplus", x)
    if threshold >= 15:  # From there on, softplus(x) rounds to x in float32.
        return soft
    is_linear = graph.add("Greater", x, graph.constant(threshold, x.dtype))
    return graph.add("Where", is_linear, x, soft)


@converts("softmax", "log_softmax")
def softmax(graph: GraphBuilder, op: Call) -> Tensor:
    operator = "Softmax" if op.type == "softmax" else "LogSoftmax"
    return graph.add(operator, op["X"], axis=positive_axis(op.get("axis", -1), op["X"].rank))


@converts("dropout")
def dropout(graph: GraphBuilder, op: Call) -> Tensor:
    if op.get("dropout_implementation", "downgrade_in_infer") == "upscale_in_train":
        return op["X"]
    dropped = op.scalar(graph, op.dtype, "dropout_prob")
    return graph.add("Mul", op["X"], graph.add("Sub", graph.constant(1, op.dtype), dropped))
