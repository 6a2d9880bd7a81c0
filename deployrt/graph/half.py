"""Make a graph compute in FP16, for consumers that take their precision from the graph."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import onnx_ir as ir

from deployrt.graph.editing import (
    Builder,
    constant_tensor,
    formal,
    fresh_name,
    has_subgraph,
    is_op,
    lazy_tensor,
    opset_of,
    schema_of,
)

FLOAT, FLOAT16 = ir.DataType.FLOAT, ir.DataType.FLOAT16


def convert_to_half(model: ir.Model, keep: Collection[str]) -> bool:
    """Convert each node that can be and is not named in ``keep``, with casts at the borders.

    Inputs, outputs, subgraphs and custom operators see the types that they saw before.
    """
    opset = opset_of(model)
    operands = {node: _half_operands(node, opset) for node in model.graph if node.name not in keep}
    operands = {node: indices for node, indices in operands.items() if indices}
    halves: dict[ir.Value, ir.Value] = {}
    for node, indices in operands.items():
        for index in indices:
            value = node.inputs[index]
            assert value is not None
            if value not in halves:
                halves[value] = _narrowed(Builder(model, node), value)
            node.replace_input_with(index, halves[value])
        for output in node.outputs:
            if output.dtype == FLOAT:
                output.type = ir.TensorType(FLOAT16)
                halves[output] = output
                _widen_for_others(model, node, output, operands)
    return bool(operands)


def _half_operands(node: ir.Node, opset: int) -> list[int]:
    """The inputs that change type if the node is converted; none if it cannot be."""
    schema = schema_of(node, opset)
    values = [value for value in (*node.inputs, *node.outputs) if value is not None and value.name]
    if schema is None or not schema.inputs or has_subgraph(node):
        return []
    if not all(isinstance(value.type, ir.TensorType) for value in values):
        return []
    if any(is_op(source, "DequantizeLinear") for source in node.predecessors()):
        return []  # A cast would hide the quantised layer from the backend.
    inputs = {
        index: formal(schema.inputs, index)
        for index, value in enumerate(node.inputs[:1] if is_op(node, "Resize") else node.inputs)
        if value is not None and value.dtype == FLOAT
    }
    inputs = {index: kind for index, kind in inputs.items() if "tensor(float16)" in kind.types}
    results = {
        formal(schema.outputs, index).type_str
        for index, value in enumerate(node.outputs)
        if value.dtype == FLOAT
    }
    follows_inputs = results and results <= {kind.type_str for kind in inputs.values()}
    return list(inputs) if follows_inputs else []


def _narrowed(build: Builder, value: ir.Value) -> ir.Value:
    tensor = constant_tensor(value)
    if tensor is not None:
        half = lazy_tensor(lambda: tensor.numpy().astype(np.float16), FLOAT16, tensor.shape.numpy())
        return build.constant(half, "half")
    cast = build.cast(value, FLOAT16)
    cast.dtype, cast.shape = FLOAT16, value.shape
    return cast


def _widen_for_others(
    model: ir.Model, node: ir.Node, value: ir.Value, operands: dict[ir.Node, list[int]]
) -> None:
    others = [
        (reader, index)
        for reader, index in value.uses()
        if index not in operands.get(reader, ()) and not is_op(reader, "Shape", "Size")
    ]
    if not others and not value.is_graph_output():
        return
    wide = ir.Value(name=value.name, type=ir.TensorType(FLOAT), shape=value.shape)
    value.name = fresh_name(model.graph, f"{value.name}/half")
    name = fresh_name(model.graph, f"{node.name}/Cast")
    node.append(ir.node("Cast", [value], {"to": int(FLOAT)}, outputs=[wide], name=name))
    for reader, index in others:
        reader.replace_input_with(index, wide)
    for index, output in enumerate(model.graph.outputs):
        if output is value:
            model.graph.outputs[index] = wide
