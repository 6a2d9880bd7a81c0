"""Writing whole networks, for architectures that come as bare weights."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx_ir as ir

from deployrt.formats.onnx.values import declare
from deployrt.graph.editing import Builder
from deployrt.tensors import TensorSpec


class NetworkBuilder(Builder):
    """Appends float32 layers to a model, by default a new one of opset 13."""

    def __init__(self, model: ir.Model | None = None, prefix: str = "") -> None:
        if model is None:
            graph = ir.Graph([], [], nodes=[], opset_imports={"": 13}, name="main")
            model = ir.Model(graph, ir_version=7, producer_name="deployrt")
        super().__init__(model, prefix=prefix)

    def constant(self, data: Any, hint: str = "constant") -> ir.Value:
        if isinstance(data, np.ndarray) and data.dtype.kind == "f":
            data = np.ascontiguousarray(data, np.float32)
        return super().constant(data, hint)

    def input(self, spec: TensorSpec) -> ir.Value:
        value = ir.Value(name=spec.name)
        declare(value, spec.shape)
        self.graph.inputs.append(value)
        return value

    def output(self, value: ir.Value, spec: TensorSpec) -> None:
        value.name = spec.name
        declare(value, spec.shape)
        self.graph.outputs.append(value)

    def conv(self, x: ir.Value, weight: np.ndarray, bias: np.ndarray, stride: int = 1) -> ir.Value:
        return self("Conv", x, weight, bias, **_window(weight.shape[-1], stride))

    def max_pool(self, x: ir.Value, kernel: int, stride: int = 1) -> ir.Value:
        return self("MaxPool", x, **_window(kernel, stride))

    def corners(self, boxes: ir.Value) -> ir.Value:
        """Turn [N, A, 4] of centre and size into corners."""
        centre = self.slice(boxes, 2, 0, 2)
        half = self("Mul", self.slice(boxes, 2, 2, 4), 0.5)
        return self("Concat", self("Sub", centre, half), self("Add", centre, half), axis=2)


def _window(kernel: int, stride: int) -> dict[str, Any]:
    """A square window, padded so that only the stride changes the size."""
    return {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [(kernel - 1) // 2] * 4}
