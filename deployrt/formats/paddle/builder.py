"""Builds an ONNX graph node by node, and knows each tensor's type and shape as it goes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import ArrayLike, DTypeLike
from onnx_ir.passes.common import RemoveUnusedNodesPass

OPSET = 13
_IR_VERSION = 8
_LATER_OPERATORS = {"DeformConv": 19, "GridSample": 16}
_RECURRENT = ("GRU", "LSTM", "RNN")
_MAX_SHAPE_DATA = 64  # Longer constants cannot be sizes or axes, so shape inference is spared them.

BATCH = "batch"
# A size, BATCH, a multiple such as "batch*400", or None where it is unknown.
Dim = int | str | None


@dataclass(eq=False)
class Tensor:
    value: ir.Value
    dtype: np.dtype
    shape: tuple[Dim, ...]
    constant: np.ndarray | None = None
    sizes: list[Size] | None = None  # Its elements, if it was made from shapes.
    filled_with: Tensor | None = None  # The one value that all its elements have.
    made_by: tuple[str, Sequence[Tensor | None], dict[str, Any]] = ("", (), {})

    @property
    def rank(self) -> int:
        return len(self.shape)


# A size as an operand: known now, or an int64 tensor of shape [1].
Size = int | Tensor


class GraphBuilder:
    def __init__(self) -> None:
        self.batch: Tensor | None = None  # The one Size that stands for BATCH.
        self._graph = ir.Graph([], [], nodes=[], opset_imports={"": OPSET}, name="paddle")
        self._tensors: list[Tensor] = []

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[Dim]) -> Tensor:
        tensor = self._track(ir.Value(name=name), np.dtype(dtype), shape)
        self._graph.inputs.append(tensor.value)
        if self.batch is None and BATCH in shape:
            self.batch = self._measure(tensor, shape.index(BATCH))
        return tensor

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        array = np.asarray(value, dtype)
        held = ir.Value(name=self._new_name("constant"), const_value=ir.Tensor(array))
        self._graph.register_initializer(held)
        tensor = self._track(held, array.dtype, array.shape)
        tensor.constant = array
        return tensor

    def add(
        self,
        operator: str,
        *inputs: Tensor | None,
        result_shape: Sequence[Dim] | None = None,
        **attributes: Any,
    ) -> Tensor:
        """Add a node. ``result_shape`` is for results whose shape is in a tensor's elements."""
        return self.add_many(operator, inputs, 1, attributes, result_shape)[0]

    def add_many(
        self,
        operator: str,
        inputs: Sequence[Tensor | None],
        count: int,
        attributes: dict[str, Any],
        result_shape: Sequence[Dim] | None = None,
    ) -> list[Tensor]:
        name = self._new_name(operator)
        values = [ir.Value(name=f"{name}.{index}") for index in range(count)]
        operands = [tensor.value if tensor else None for tensor in inputs]
        typed = {key: _attribute(key, value) for key, value in attributes.items()}
        node = ir.node(operator, operands, typed, outputs=values, name=name)
        types = _infer_types(node, [tensor for tensor in inputs if tensor])
        self._graph.append(node)
        results = []
        for value in values:
            found = types[str(value.name)].tensor_type
            if result_shape is None and not found.HasField("shape"):
                raise ValueError(f"the rank of the result of {operator} is unknown")
            shape = [_dim(dim) for dim in found.shape.dim] if result_shape is None else result_shape
            if any(isinstance(dim, int) and dim < 0 for dim in shape):
                raise ValueError(f"{operator} would give the shape {list(shape)}")
            results.append(self._track(value, ir.DataType(found.elem_type).numpy(), shape))
            results[-1].made_by = (operator, inputs, attributes)
        return results

    def cast(self, x: Tensor, dtype: DTypeLike) -> Tensor:
        dtype = np.dtype(dtype)
        if x.dtype == dtype:
            return x
        if x.constant is not None and x.constant.size <= _MAX_SHAPE_DATA:
            return self.constant(x.constant.astype(dtype))
        result = self.add("Cast", x, to=int(ir.DataType.from_numpy(dtype)))
        result.sizes = x.sizes if dtype in (np.int32, np.int64) else None
        return result

    def size(self, x: Tensor, axis: int) -> Size:
        """The length of one axis."""
        dim = x.shape[axis]
        if isinstance(dim, int):
            return dim
        return self.batch if self.batch and dim == BATCH else self._measure(x, axis % x.rank)

    def shape(self, x: Tensor) -> list[Size]:
        return [self.size(x, axis) for axis in range(x.rank)]

    def indices(self, length: Size) -> Tensor:
        """0, 1, ... up to ``length``, as int64."""
        end = self.add("Squeeze", self.vector([length]), self.vector([0]))
        start, step = self.constant(0, np.int64), self.constant(1, np.int64)
        return self.add("Range", start, end, step, result_shape=self.dims([length]))

    def sizes_in(self, x: Tensor) -> list[Size]:
        """The elements of a scalar or short vector, as far as they are known."""
        if x.sizes is not None:
            return x.sizes
        length = x.shape[0] if x.shape else 1
        if x.rank > 1 or not isinstance(length, int) or length > _MAX_SHAPE_DATA:
            raise ValueError(f"a tensor of shape {list(x.shape)} is given as a list of sizes")
        if x.constant is not None:
            return [int(size) for size in x.constant.ravel()]
        whole = self.add("Reshape", self.cast(x, np.int64), self.vector([length]))
        return [self.add("Gather", whole, self.vector([index])) for index in range(length)]

    def vector(self, sizes: Sequence[Size]) -> Tensor:
        """An int64 vector of these sizes: a constant if all are known."""
        if all(isinstance(size, int) for size in sizes):
            return self.constant(np.array(sizes, np.int64))
        parts = [self.vector([size]) if isinstance(size, int) else size for size in sizes]
        result = self.add("Concat", *parts, axis=0)
        result.sizes = list(sizes)
        return result

    def dims(self, sizes: Sequence[Size]) -> list[Dim]:
        return [
            size if isinstance(size, int) else BATCH if size is self.batch else None
            for size in sizes
        ]

    def finish(self, outputs: dict[str, Tensor]) -> ir.Model:
        for name, tensor in outputs.items():
            value = tensor.value
            if value.name != name and (value.producer() is None or value.is_graph_output()):
                value = self.add("Identity", tensor).value
            value.name = name
            self._graph.outputs.append(value)
        for tensor in self._tensors:
            dims = [dim if isinstance(dim, int) or dim == BATCH else None for dim in tensor.shape]
            tensor.value.shape = ir.Shape(dims)
        model = ir.Model(self._graph, ir_version=_IR_VERSION, producer_name="deployrt")
        RemoveUnusedNodesPass()(model)
        return model

    def _measure(self, x: Tensor, axis: int) -> Tensor:
        return self.add("Gather", self.add("Shape", x), self.vector([axis]))

    def _new_name(self, kind: str) -> str:
        return f"paddle/{kind}.{len(self._tensors)}"

    def _track(self, value: ir.Value, dtype: np.dtype, shape: Sequence[Dim]) -> Tensor:
        value.dtype = ir.DataType.from_numpy(dtype)
        self._tensors.append(Tensor(value, dtype, tuple(shape)))
        return self._tensors[-1]


def _attribute(name: str, value: Any) -> Any:
    """onnx_ir would ask several protocols about each list, which is a quarter of a conversion."""
    if isinstance(value, list | tuple) and value and all(isinstance(n, int) for n in value):
        return ir.AttrInt64s(name, value)
    return value


def _infer_types(node: ir.Node, inputs: list[Tensor]) -> dict[str, onnx.TypeProto]:
    """ONNX's own inference, which also checks the node against the operator's definition."""
    opset = _LATER_OPERATORS.get(node.op_type, OPSET)
    types, data = {}, {}
    for tensor in inputs:
        name = str(tensor.value.name)
        element = int(ir.DataType.from_numpy(tensor.dtype))
        types[name] = onnx.helper.make_tensor_type_proto(element, tensor.shape)
        if (
            tensor.constant is not None
            and tensor.rank < 2
            and tensor.constant.size <= _MAX_SHAPE_DATA
        ):
            data[name] = onnx.numpy_helper.from_array(tensor.constant, name)
    # Inference takes an input that is left out only as an empty tensor.
    empty = np.zeros(0, np.int32 if node.op_type in _RECURRENT else np.float32)
    data[""] = onnx.numpy_helper.from_array(empty)
    types[""] = onnx.helper.make_tensor_type_proto(data[""].data_type, [0])
    return onnx.shape_inference.infer_node_outputs(
        onnx.defs.get_schema(node.op_type, opset),
        ir.serde.serialize_node(node),
        types,
        data,
        opset_imports=[onnx.helper.make_opsetid("", opset)],
        ir_version=_IR_VERSION,
    )


def _dim(dim: onnx.TensorShapeProto.Dimension) -> Dim:
    return dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None
