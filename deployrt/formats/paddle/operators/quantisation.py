"""Paddle's INT8 operators: those of ``onnx_format=True``, and the older ``fake_`` ones."""

from __future__ import annotations

import math

import numpy as np

from deployrt.formats.paddle.builder import GraphBuilder, Tensor
from deployrt.formats.paddle.operators.registry import Call, converts

_LEVELS = 127
_LEAST_RANGE = 1e-12  # A filter of zeros has the range 0, and backends refuse a step of 0.


@converts("quantize_linear", "dequantize_linear", outputs="Y")
def quantise_or_back(graph: GraphBuilder, op: Call) -> Tensor:
    """Paddle's scale is the range that 127 stands for, and it ignores the zero point."""
    x, ranges, axis = op["X"], op["Scale"].constant, op.get("quant_axis", 1)
    if op.get("only_observer", False):
        return x
    if (op.get("bit_length", 8), op.get("qmax", _LEVELS)) != (8, _LEVELS):
        raise ValueError("it is not INT8")
    if ranges is None or op.get("round_type", 0) != 0:
        raise ValueError("its scale is computed at run time, or it rounds halves away from zero")
    operands = _steps(graph, ranges.reshape(() if axis < 0 else x.shape[axis] or -1))
    along = {"axis": axis} if axis >= 0 else {}
    if op.type == "quantize_linear":
        return graph.add("QuantizeLinear", x, *operands, **along)
    if x.constant is None and x.dtype != np.int8 and axis < 0:
        return graph.add("Mul", x, operands[0])
    if x.constant is not None and x.dtype != np.int8:  # Whole numbers that were saved as floats.
        levels = x.constant.astype(np.int8)
        if not np.array_equal(levels, x.constant):
            raise ValueError("its weights are not INT8 values")
        x = graph.constant(levels)
    return graph.add("DequantizeLinear", x, *operands, **along)


@converts(
    "fake_quantize_range_abs_max",
    "fake_quantize_moving_average_abs_max",
    "fake_quantize_dequantize_moving_average_abs_max",
    "moving_average_abs_max_scale",
)
def fake_quantise(graph: GraphBuilder, op: Call) -> Tensor:
    """The first two give whole numbers as floats, and the last only records a range."""
    if "quantize" not in op.type:
        return op["X"]
    if op.get("bit_length", 8) != 8 or not op.get("is_test", True):
        raise ValueError("it is not INT8, or was exported for training")
    operands = _steps(graph, _known(op["InScale"]).reshape(()))
    levels = graph.add("QuantizeLinear", op["X"], *operands)
    if "dequantize" in op.type:
        return graph.add("DequantizeLinear", levels, *operands)
    return graph.cast(levels, np.float32)


@converts("fake_quantize_dequantize_abs_max", "fake_channel_wise_quantize_dequantize_abs_max")
def fake_round_weights(graph: GraphBuilder, op: Call) -> Tensor:
    if op.get("bit_length", 8) != 8:
        raise ValueError("it is not INT8")
    real, axis = _known(op["X"]), op.get("quant_axis", 0) if "channel" in op.type else None
    within = tuple(other for other in range(real.ndim) if other != axis)
    ranges = np.maximum(np.abs(real).max(within, keepdims=True), _LEAST_RANGE)
    levels = np.rint(real / ranges * _LEVELS).astype(np.int8)
    return _weights(graph, levels, ranges, axis or 0)


@converts("fake_dequantize_max_abs", "fake_channel_wise_dequantize_max_abs")
def fake_dequantise(graph: GraphBuilder, op: Call) -> Tensor:
    """It scales what a layer has made of whole numbers."""
    x, axis = op["X"], 0
    if op.type == "fake_dequantize_max_abs":
        factors = _known(op["Scale"]) / op.attributes["max_range"]
    else:
        scales = zip(op.inputs["Scales"], op.get("quant_bits", [8]), strict=True)
        parts = [_known(scale).ravel() / (2 ** (bits - 1) - 1) for scale, bits in scales]
        factors = math.prod(parts)
        axis = op.get("x_num_col_dims", 1) if parts[1:] else op.get("quant_axis", 0)
    shaped = np.reshape(factors, (-1, *[1] * (x.rank - axis - 1)))
    layer = _in_real_values(graph, x, shaped)
    return layer or graph.add("Mul", x, graph.constant(shaped, x.dtype))


def _in_real_values(graph: GraphBuilder, total: Tensor, factors: np.ndarray) -> Tensor | None:
    """The layer again with its operands scaled first, which backends run in INT8."""
    kind, operands, attributes = total.made_by
    if kind not in ("Conv", "MatMul") or len(operands) != 2:
        return None
    data, filters = operands
    assert data is not None and filters is not None
    levels = data.made_by[1][0] if data.made_by[0] == "Cast" else None
    if levels is None or levels.made_by[0] != "QuantizeLinear" or filters.constant is None:
        return None
    _, step, zero = levels.made_by[1]
    whole, axis = filters.constant.astype(np.int8), 0 if kind == "Conv" else filters.rank - 1
    if step is None or not np.array_equal(whole, filters.constant):
        return None
    weights = _weights(graph, whole, factors * _LEVELS / _known(step), axis)
    return graph.add(kind, graph.add("DequantizeLinear", levels, step, zero), weights, **attributes)


def _weights(graph: GraphBuilder, levels: np.ndarray, ranges: np.ndarray, axis: int) -> Tensor:
    operands = _steps(graph, np.broadcast_to(ranges.ravel(), levels.shape[axis]))
    return graph.add("DequantizeLinear", graph.constant(levels), *operands, axis=axis)


def _steps(graph: GraphBuilder, ranges: np.ndarray) -> tuple[Tensor, Tensor]:
    """ONNX's scale and zero point."""
    steps = np.maximum(ranges.astype(np.float32), np.float32(_LEAST_RANGE)) / np.float32(_LEVELS)
    return graph.constant(steps), graph.constant(np.zeros(steps.shape, np.int8))


def _known(tensor: Tensor) -> np.ndarray:
    if tensor.constant is None:
        raise ValueError("its range is computed at run time")
    return tensor.constant
