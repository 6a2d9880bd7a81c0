"""Writing networks operator by operator, for architectures that come as bare weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from deployrt.formats.onnx.values import declare
from deployrt.tensors import TensorSpec

Numbers = np.ndarray | Sequence[int] | Sequence[float] | float
Operand = ir.Value | Numbers | None


class GraphBuilder:
    """Appends opset-13 nodes to a graph. Plain numbers become int64 or float32 initializers."""

    def __init__(self, graph: ir.Graph | None = None, scope: str = "") -> None:
        if graph is None:
            graph = ir.Graph([], [], nodes=[], opset_imports={"": 13}, name="main")
        self.graph = graph
        self.scope = scope  # Starts the names of new nodes, so that profiles can be read.

    def input(self, spec: TensorSpec) -> ir.Value:
        value = ir.Value(name=spec.name)
        declare(value, spec.shape)
        self.graph.inputs.append(value)
        return value

    def output(self, value: ir.Value, spec: TensorSpec) -> None:
        value.name = spec.name
        declare(value, spec.shape)
        self.graph.outputs.append(value)

    def model(self) -> ir.Model:
        return ir.Model(self.graph, ir_version=7, producer_name="deployrt")

    def constant(self, values: Numbers, name: str) -> ir.Value:
        array = np.asarray(values)
        array = np.array(array, np.float32 if array.dtype.kind == "f" else np.int64, order="C")
        tensor = ir.Tensor(array, name=name)
        value = ir.Value(
            name=name, shape=tensor.shape, type=ir.TensorType(tensor.dtype), const_value=tensor
        )
        self.graph.register_initializer(value)
        return value

    def op(self, op_type: str, *operands: Operand, **attributes: Any) -> ir.Value:
        return self._node(op_type, operands, attributes, 1)[0]

    def split(self, value: ir.Value, sizes: Sequence[int], axis: int) -> Sequence[ir.Value]:
        return self._node("Split", (value, sizes), {"axis": axis}, len(sizes))

    def conv(
        self, value: ir.Value, weight: np.ndarray, bias: np.ndarray, stride: int = 1
    ) -> ir.Value:
        """A square convolution, padded so that only the stride changes the size."""
        kernel = weight.shape[-1]
        return self.op(
            "Conv",
            value,
            weight,
            bias,
            kernel_shape=[kernel] * 2,
            strides=[stride] * 2,
            pads=[(kernel - 1) // 2] * 4,
        )

    def max_pool(self, value: ir.Value, kernel: int, stride: int = 1) -> ir.Value:
        return self.op(
            "MaxPool",
            value,
            kernel_shape=[kernel] * 2,
            strides=[stride] * 2,
            pads=[kernel // 2] * 4,
        )

    def corners(self, boxes: ir.Value) -> ir.Value:
        """Turn [N, A, 4] of centre and size into corners."""
        centre = self.op("Slice", boxes, [0], [2], [2])
        half = self.op("Mul", self.op("Slice", boxes, [2], [4], [2]), 0.5)
        return self.op("Concat", self.op("Sub", centre, half), self.op("Add", centre, half), axis=2)

    def _node(
        self, op_type: str, operands: Sequence[Operand], attributes: dict[str, Any], results: int
    ) -> Sequence[ir.Value]:
        name = f"{self.scope}/{op_type}_{len(self.graph)}"
        inputs = [self._value(each, f"{name}_in{index}") for index, each in enumerate(operands)]
        outputs = [ir.Value(name=f"{name}_out{index}") for index in range(results)]
        self.graph.append(ir.node(op_type, inputs, attributes, outputs=outputs, name=name))
        return outputs

    def _value(self, operand: Operand, name: str) -> ir.Value | None:
        if operand is None or isinstance(operand, ir.Value):
            return operand
        return self.constant(operand, name)
