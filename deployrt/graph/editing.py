"""Reading and rewriting nodes: what every pass shares."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from deployrt.errors import UnsupportedModelError


def opset_of(model: ir.Model) -> int:
    """The version of the standard operators, or 0 for a model that uses none."""
    return model.opset_imports.get("", 0)


def is_op(node: ir.Node | None, *op_types: str) -> bool:
    """Whether this is one of these standard operators, rather than a custom one so named."""
    return node is not None and node.domain == "" and node.op_type in op_types


@cache
def find_schema(op_type: str, opset: int) -> onnx.defs.OpSchema | None:
    try:
        return onnx.defs.get_schema(op_type, opset, "")
    except onnx.defs.SchemaError:
        return None


@cache
def first_opset(op_type: str) -> int | None:
    """The opset that introduced a standard operator."""
    versions = range(1, onnx.defs.onnx_opset_version() + 1)
    return next((version for version in versions if find_schema(op_type, version)), None)


def schema_of(node: ir.Node, opset: int) -> onnx.defs.OpSchema | None:
    """Sources may write an operator, such as DeformConv, into a graph of an earlier opset."""
    introduced = first_opset(node.op_type) if node.domain == "" else None
    return find_schema(node.op_type, max(opset, introduced)) if introduced else None


def formal(parameters: Sequence[Any], index: int) -> Any:
    """The schema's input or output at an index; the last one may be variadic."""
    return parameters[min(index, len(parameters) - 1)]


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    return node.attributes[name].value if name in node.attributes else default


def set_attribute(node: ir.Node, name: str, value: Any) -> None:
    node.attributes[name] = ir.convenience.convert_attribute(name, value)


def input_at(node: ir.Node, index: int) -> ir.Value | None:
    return node.inputs[index] if index < len(node.inputs) else None


def set_input(node: ir.Node, index: int, value: ir.Value | None) -> None:
    node.resize_inputs(max(len(node.inputs), index + 1))
    node.replace_input_with(index, value)


def has_subgraph(node: ir.Node) -> bool:
    kinds = (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS)
    return any(attr.type in kinds for attr in node.attributes.values())


def constant_tensor(value: ir.Value | None) -> ir.TensorProtocol | None:
    """A value's data, unread, if it is a constant."""
    if value is None or value.is_graph_input() or not value.is_initializer():
        return None
    return value.const_value


def constant(value: ir.Value | None) -> np.ndarray | None:
    tensor = constant_tensor(value)
    return None if tensor is None else tensor.numpy()


def producer_of(value: ir.Value | None) -> ir.Node | None:
    return None if value is None else value.producer()


def sizes(value: ir.Value | None) -> tuple[int, ...] | None:
    """A value's shape with -1 for what is unknown, or ``None`` if even the rank is."""
    if value is None or value.shape is None:
        return None
    return tuple(size if isinstance(size, int) and size >= 0 else -1 for size in value.shape)


def reach(
    start: Iterable[ir.Node], neighbours: Callable[[ir.Node], Iterable[ir.Node]]
) -> set[ir.Node]:
    """These nodes, their neighbours, and so on."""
    found = set(start)
    pending = list(found)
    while pending:
        new = set(neighbours(pending.pop())) - found
        found |= new
        pending.extend(new)
    return found


def lazy_tensor(
    compute: Callable[[], np.ndarray], dtype: ir.DataType, shape: Sequence[int]
) -> ir.TensorProtocol:
    """Weights that are worked out when read, so that a pass never holds a second copy."""
    return ir.LazyTensor(lambda: ir.Tensor(compute()), dtype, ir.Shape(shape))


def unsupported(node: ir.Node, reason: str) -> UnsupportedModelError:
    return UnsupportedModelError(f"The {node.op_type} node {node.name!r} {reason}")


def fresh_name(graph: ir.Graph, wanted: str) -> str:
    """A name that no value or node of the model has. ``graph`` is the main graph."""
    if "deployrt.names" not in graph.meta:
        graphs = [graph, *graph.subgraphs()]
        names = {value.name for g in graphs for value in (*g.inputs, *g.initializers.values())}
        for node in graph.all_nodes():
            names.update([node.name, *(value.name for value in node.outputs)])
        graph.meta["deployrt.names"] = dict.fromkeys(names, 0)
    taken = graph.meta["deployrt.names"]
    name = wanted
    while name in taken:
        taken[wanted] += 1
        name = f"{wanted}_{taken[wanted]}"
    taken[name] = 0
    return name


class Builder:
    """Adds nodes in front of ``anchor``, or at the end of the model. Needs opset 11 or later.

    Operands that are not values become initializers: whole numbers as int64, others as float32,
    and NumPy data as it is.
    """

    def __init__(self, model: ir.Model, anchor: ir.Node | None = None, prefix: str = "") -> None:
        self.model = model
        self.anchor = anchor
        self.graph = model.graph
        if anchor is not None and anchor.graph is not None:
            self.graph = anchor.graph
            prefix = prefix or anchor.name or anchor.op_type
        self.prefix = prefix

    def name(self, hint: str) -> str:
        return fresh_name(self.model.graph, f"{self.prefix}/{hint}")

    def constant(self, data: Any, hint: str = "constant") -> ir.Value:
        if not isinstance(data, (np.ndarray, np.generic, ir.LazyTensor)):
            data = np.asarray(data)
            data = data.astype(np.float32 if data.dtype.kind == "f" else np.int64)
        tensor = data if isinstance(data, ir.LazyTensor) else ir.Tensor(np.asarray(data))
        value = ir.Value(
            name=self.name(hint),
            type=ir.TensorType(tensor.dtype),
            shape=tensor.shape,
            const_value=tensor,
        )
        self.graph.register_initializer(value)
        return value

    def node(
        self, op_type: str, *inputs: Any, outputs: int = 1, domain: str = "", **attributes: Any
    ) -> ir.Node:
        values = [x if x is None or isinstance(x, ir.Value) else self.constant(x) for x in inputs]
        name = self.name(op_type)
        node = ir.node(op_type, values, attributes, domain=domain, num_outputs=outputs, name=name)
        for output in node.outputs:
            output.name = fresh_name(self.model.graph, f"{name}_output")
        if self.anchor is None:
            self.graph.append(node)
        else:
            self.graph.insert_before(self.anchor, node)
        return node

    def __call__(self, op_type: str, *inputs: Any, **attributes: Any) -> ir.Value:
        return self.node(op_type, *inputs, **attributes).outputs[0]

    def cast(self, value: Any, dtype: ir.DataType) -> ir.Value:
        return self("Cast", value, to=int(dtype))

    def dims(self, value: ir.Value, *axes: int) -> ir.Value:
        """Some of a value's sizes, as a vector."""
        return self("Gather", self("Shape", value), axes)

    def vector(self, *parts: int | ir.Value) -> ir.Value:
        """Join whole numbers and vectors of them."""
        return self("Concat", *(p if isinstance(p, ir.Value) else [p] for p in parts), axis=0)

    def reshape(self, value: ir.Value, *parts: int | ir.Value) -> ir.Value:
        return self("Reshape", value, self.vector(*parts))

    def indices(self, count: ir.Value) -> ir.Value:
        """0, 1, 2 and so on, for a count in a vector of one."""
        return self("Range", 0, self("Gather", count, 0), 1)

    def slice(self, value: ir.Value, axis: int, start: int, end: int) -> ir.Value:
        return self("Slice", value, [start], [end], [axis])

    def along(self, op_type: str, value: ir.Value, axes: list[int], **attributes: Any) -> ir.Value:
        """An operator whose axes were an attribute once, and are an input in later opsets."""
        schema = find_schema(op_type, opset_of(self.model))
        if schema is not None and "axes" in schema.attributes:
            return self(op_type, value, axes=axes, **attributes)
        return self(op_type, value, axes, **attributes)


def replace_node(model: ir.Model, node: ir.Node, *results: ir.Value) -> None:
    """Remove a node and hand its readers ``results``. Graph outputs keep their names."""
    for old, new in zip(node.outputs, results, strict=False):
        if old.is_graph_output():
            if not can_become_output(new, node):
                new = Builder(model, node)("Identity", new)
            new.name, new.type, new.shape = old.name, old.type, old.shape
        elif new.type is None:
            new.type, new.shape = old.type, old.shape
        old.replace_all_uses_with(new, replace_graph_outputs=True)
    remove_node(node)


def can_become_output(value: ir.Value, replaced: ir.Node) -> bool:
    """Whether a value is free to take the name of the graph output that ``replaced`` makes."""
    producer = value.producer()
    return producer is not None and producer.graph is replaced.graph and not value.is_graph_output()


def remove_node(node: ir.Node) -> None:
    """Remove a node, and at once the initializers that only it read, to free their memory."""
    inputs = [value for value in node.inputs if value is not None]
    assert node.graph is not None
    node.graph.remove(node, safe=True)
    for value in inputs:
        if constant_tensor(value) is not None and not value.uses() and not value.is_graph_output():
            assert value.graph is not None and value.name is not None
            del value.graph.initializers[value.name]
