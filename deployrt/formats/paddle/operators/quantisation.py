"""The INT8 operators that Paddle's quantisation writes with ``onnx_format=True``."""

from __future__ import annotations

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
    steps = np.maximum(ranges.astype(np.float32), np.float32(_LEAST_RANGE)) / np.float32(_LEVELS)
    steps = steps.reshape(() if axis < 0 else x.shape[axis] or -1)
    operands = graph.constant(steps), graph.constant(np.zeros(steps.shape, np.int8))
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
