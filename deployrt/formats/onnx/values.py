"""Questions about the values of a graph."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from deployrt.errors import ModelError
from deployrt.formats.source import CutNms, NetworkInfo
from deployrt.tensors import Shape, TensorSpec

BATCH = "batch"


def sizes(shape: ir.Shape) -> Shape:
    """A shape with -1 for whatever is not fixed."""
    return tuple(size if isinstance(size, int) and size >= 0 else -1 for size in shape)


def tensor_spec(value: ir.Value, model_name: str) -> TensorSpec:
    """A value of unknown rank is described as one unknown dimension."""
    if not isinstance(value.type, ir.TensorType) or value.type.dtype == ir.DataType.UNDEFINED:
        raise ModelError(
            f"{model_name}: {value.name!r} is not a tensor of a known type. "
            "Every input and output must be one."
        )
    shape = (-1,) if value.shape is None else sizes(value.shape)
    return TensorSpec(str(value.name), shape, value.type.dtype.numpy().name)


def describe_model(
    model: ir.Model, name: str, nms: CutNms | None = None, notes: tuple[str, ...] = ()
) -> NetworkInfo:
    inputs = tuple(tensor_spec(value, name) for value in model.graph.inputs)
    outputs = tuple(tensor_spec(value, name) for value in model.graph.outputs)
    return NetworkInfo(inputs, outputs, nms, dict(model.metadata_props), notes)


def constant(value: ir.Value | None) -> np.ndarray | None:
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def downstream(graph: ir.Graph, roots: Iterable[ir.Value]) -> set[ir.Value]:
    """The roots and every value computed from them. The graph must be sorted."""
    found = set(roots)
    for node in graph:
        if not found.isdisjoint(node.inputs):
            found.update(node.outputs)
    return found


def infer_shapes(model: ir.Model) -> dict[str | None, Shape]:
    """The shapes that ONNX can work out, by value name. The model is left as it is."""
    try:
        graph = onnx.shape_inference.infer_shapes(ir.to_proto(model), data_prop=True).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return {}
    return {
        value.name: sizes(ir.serde.deserialize_tensor_shape(value.type.tensor_type.shape))
        for value in (*graph.input, *graph.value_info, *graph.output)
        if value.type.tensor_type.HasField("shape")
    }


def complete_output_shapes(model: ir.Model) -> None:
    """Work out the outputs about whose size the file says nothing."""
    vague = [
        value
        for value in model.graph.outputs
        if value.shape is None or (len(value.shape) > 1 and max(sizes(value.shape)) < 0)
    ]
    inferred = infer_shapes(model) if vague else {}
    for value in vague:
        if value.name in inferred:
            value.shape = ir.Shape([size if size >= 0 else None for size in inferred[value.name]])


def replace_outputs(model: ir.Model, outputs: list[ir.Value]) -> None:
    """Give the graph new outputs, and drop the nodes that only the old ones needed."""
    model.graph.outputs.clear()
    model.graph.outputs.extend(dict.fromkeys(outputs))
    RemoveUnusedNodesPass()(model)
    domains = {"", *(node.domain for node in model.graph.all_nodes())}
    for domain in set(model.opset_imports) - domains:
        del model.opset_imports[domain]


def declare(value: ir.Value, shape: Shape) -> None:
    """Declare a batched value as float32 of ``shape``, where unknown sizes are -1."""
    value.type = ir.TensorType(ir.DataType.FLOAT)
    batch = shape[0] if shape[0] >= 0 else BATCH
    value.shape = ir.Shape([batch, *(size if size >= 0 else None for size in shape[1:])])
