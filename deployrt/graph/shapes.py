"""Shape inference, one node at a time, so that it can alternate with folding and copy no weight."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

import onnx
import onnx_ir as ir

from deployrt.graph.editing import (
    attribute,
    constant_tensor,
    formal,
    has_subgraph,
    input_at,
    is_op,
    schema_of,
    sizes,
)

# A size; or a name, which stands for the same unknown size wherever it appears; or nothing known.
Dim = int | str | None
Dims = tuple[Dim, ...]

# A tensor with more elements than this is data, not a list of sizes or axes.
MAX_SHAPE_ELEMENTS = 64


class Shapes:
    """What is known of each value's shape, during one walk through the main graph."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self._dims: dict[ir.Value, Dims] = {}
        self._input_names: set[Dim] = set()

    def of(self, value: ir.Value | None) -> Dims | None:
        if value is None:
            return None
        if value not in self._dims:
            tensor = constant_tensor(value)
            if tensor is not None:
                value.shape, value.dtype = ir.Shape(tensor.shape.numpy()), tensor.dtype
            declared = sizes(value)
            if declared is None:
                return None
            # Exporters give unequal dimensions one name, such as "?", so theirs are not used.
            self._dims[value] = _named(value, tuple(n if n >= 0 else None for n in declared))
            if value.is_graph_input():
                self._input_names.update(self._dims[value])
        return self._dims[value]

    def is_input_size(self, dim: Dim) -> bool:
        return dim in self._input_names

    def infer(self, node: ir.Node, requested: Dims | None = None) -> None:
        """Work out a node's outputs. ``requested`` is what is known of its ``shape_input``.

        Where ONNX cannot tell, as for custom operators, the file's own declarations stand.
        """
        schema = schema_of(node, self.opset)
        if schema is None or has_subgraph(node):
            return
        _share_input_types(node, schema)
        inferred = self._ask_onnx(node, max(self.opset, schema.since_version))
        known_names = {dim for value in node.inputs for dim in self.of(value) or ()}
        for output in node.outputs:
            tensor_type = inferred.get(output.name or "")
            dims: Dims | None = None
            if tensor_type is not None and tensor_type.elem_type:
                output.dtype = ir.DataType(tensor_type.elem_type)
                if tensor_type.HasField("shape"):
                    dims = tuple(_read_dim(dim, known_names) for dim in tensor_type.shape.dim)
            if requested is not None:
                dims = _merged(dims, self._requested_shape(node, requested))
            self._record(output, dims)

    def _ask_onnx(self, node: ir.Node, opset: int) -> dict[str, onnx.TypeProto.Tensor]:
        model = onnx.ModelProto(ir_version=onnx.IR_VERSION)
        model.opset_import.add(version=opset)
        ir.serde.serialize_node_into(model.graph.node.add(), node)
        for value in dict.fromkeys(node.inputs):
            if value is None:
                continue
            dims, tensor = self.of(value), constant_tensor(value)
            if not isinstance(value.type, ir.TensorType):
                return {}
            if tensor is not None and len(dims or ()) <= 1 and tensor.size <= MAX_SHAPE_ELEMENTS:
                data = onnx.numpy_helper.from_array(tensor.numpy(), value.name)
                model.graph.initializer.append(data)
            else:
                name, dtype = value.name or "", int(value.type.dtype)
                model.graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, dims))
        try:
            inferred = onnx.shape_inference.infer_shapes(model)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
            return {}  # The backend will name what is wrong with this node.
        return {info.name: info.type.tensor_type for info in inferred.graph.value_info}

    def _requested_shape(self, node: ir.Node, requested: Dims) -> Dims | None:
        source = self.of(node.inputs[0])
        if is_op(node, "Reshape"):
            return None if attribute(node, "allowzero") else _reshaped(source, requested)
        if is_op(node, "Expand"):
            if source is None or len(source) > len(requested):
                return None
            padded = (1,) * (len(requested) - len(source)) + source
            return tuple(
                new if old in (1, new) else old if new == 1 else None
                for old, new in zip(padded, requested, strict=True)
            )
        stretches = attribute(node, "keep_aspect_ratio_policy", "stretch") == "stretch"
        return requested if stretches and "axes" not in node.attributes else None

    def _record(self, value: ir.Value, dims: Dims | None) -> None:
        if dims is None:
            if value.shape is None:
                return
            # Declared sizes may predate an edit of the inputs. The rank cannot.
            dims = (None,) * len(value.shape)
        self._dims[value] = _named(value, dims)
        declared: list = [None] * len(dims)
        if value.is_graph_output() and value.shape is not None and len(value.shape) == len(dims):
            declared = list(value.shape)
        value.shape = ir.Shape(
            [new if isinstance(new, int) else old for new, old in zip(dims, declared, strict=True)]
        )


def shape_input(node: ir.Node) -> ir.Value | None:
    """The input that spells out the shape of a node's result."""
    index = {"Reshape": 1, "Expand": 1, "ConstantOfShape": 0, "Resize": 3}.get(node.op_type)
    return None if index is None or node.domain else input_at(node, index)


def _share_input_types(node: ir.Node, schema: onnx.defs.OpSchema) -> None:
    """An untyped value, as from a custom operator, has the type of the operands it must match."""
    if not schema.inputs or all(value is None or value.type for value in node.inputs):
        return
    operands = [(formal(schema.inputs, i).type_str, v) for i, v in enumerate(node.inputs) if v]
    types = {kind: v.type for kind, v in operands if isinstance(v.type, ir.TensorType)}
    for kind, value in operands:
        if value.type is None and kind in types:
            value.dtype = types[kind].dtype


def _read_dim(dim: onnx.TensorShapeProto.Dimension, known_names: set[Dim]) -> Dim:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    return dim.dim_param if dim.dim_param in known_names else None


def _named(value: ir.Value, dims: Dims) -> Dims:
    return tuple(f"{value.name}:{axis}" if dim is None else dim for axis, dim in enumerate(dims))


def _merged(first: Dims | None, second: Dims | None) -> Dims | None:
    if first is None or second is None or len(first) != len(second):
        return second if first is None else first
    return tuple(
        a if isinstance(a, int) or b is None else b for a, b in zip(first, second, strict=True)
    )


def _reshaped(source: Dims | None, requested: Dims) -> Dims:
    dims = [
        (source[axis] if source and axis < len(source) else None) if dim == 0 else dim
        for axis, dim in enumerate(requested)
    ]
    open_axes = [axis for axis, dim in enumerate(dims) if dim in (-1, None)]
    given = [dim for dim in dims if dim not in (-1, None)]
    for axis in open_axes:
        dims[axis] = _quotient(source, given) if source and len(open_axes) == 1 else None
    return tuple(dims)


def _quotient(whole: Dims, part: Sequence[Dim]) -> Dim:
    """The size that makes ``part`` hold as many elements as ``whole``, if it can be named."""
    numbers = [math.prod(d for d in dims if isinstance(d, int)) for dims in (whole, part)]
    names = [Counter(d for d in dims if isinstance(d, str)) for dims in (whole, part)]
    if names[1] - names[0] or not numbers[1] or numbers[0] % numbers[1]:
        return None
    left = list((names[0] - names[1]).elements())
    if not left:
        return numbers[0] // numbers[1]
    return left[0] if len(left) == 1 and numbers[0] == numbers[1] else None
