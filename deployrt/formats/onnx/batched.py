"""A network that was exported for one image, made to take any number."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from deployrt.formats.onnx.batch import keeps_images_apart
from deployrt.formats.onnx.values import BATCH, constant, downstream, infer_shapes
from deployrt.graph.adapt import adapt
from deployrt.graph.editing import fresh_name
from deployrt.graph.target import Target
from deployrt.tensors import Shape

# Each image goes its own way through the first operand. The others are weights or settings.
_PER_IMAGE = frozenset(
    """Abs AveragePool BatchNormalization Conv ConvTranspose DepthToSpace Elu Erf Exp Gelu
    GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish InstanceNormalization LeakyRelu Log
    MaxPool Mish Relu Sigmoid Softplus SpaceToDepth Sqrt Tanh""".split()  # noqa: SIM905
)
_BROADCASTING = frozenset("Equal Greater Less Mod PRelu Pow Where".split())  # noqa: SIM905
_DEFAULT_AXES = {"ArgMax": 0, "LayerNormalization": -1, "Softmax": -1, "TopK": -1, "Flatten": 1}


def free_whole_batch(model: ir.Model) -> bool:
    """Free the batch if it stays the first axis, and every operator keeps its rows apart.

    Otherwise the model is only simplified.
    """
    graph = adapt(model, Target()).graph  # Folds the sizes that the graph works out.
    shapes, batched = infer_shapes(model), downstream(graph, graph.inputs)
    if any(shapes.get(value.name, ())[:1] != (1,) for value in batched):
        return False
    if any(graph.subgraphs()) or not batched.issuperset(graph.outputs):
        return False
    nodes = [node for node in graph if not batched.isdisjoint(node.inputs)]
    if not all(node.domain == "" and _is_per_image(node, batched, shapes) for node in nodes):
        return False
    for node in nodes:
        if node.op_type == "Reshape":
            target = ir.tensor(np.array([0, *shapes[node.outputs[0].name][1:]], np.int64))
            value = ir.val(fresh_name(graph, "batched_shape"), const_value=target)
            graph.register_initializer(value)
            node.replace_input_with(1, value)
            node.attributes.pop("allowzero", None)
    for value in batched:
        rest = (size if size >= 0 else None for size in shapes[value.name][1:])
        value.shape = ir.Shape([BATCH, *rest])
    return True


def _is_per_image(node: ir.Node, batched: set[ir.Value], shapes: dict[str | None, Shape]) -> bool:
    operands = [value for value in node.inputs if value is not None and value.name]
    if any(value.name not in shapes for value in operands if value in batched):
        return False
    kind, attributes, result = node.op_type, node.attributes, shapes[node.outputs[0].name]

    def lines_up(value: ir.Value) -> bool:
        shape = shapes.get(value.name)
        if shape is None or value in batched:
            return shape is not None and len(shape) == len(result)
        return len(shape) < len(result) or shape[0] == 1

    def starts_with_one(position: int) -> bool:
        numbers = constant(node.inputs[position]) if position < len(node.inputs) else None
        return numbers is not None and numbers.shape == (len(result),) and numbers[0] == 1

    if kind in _BROADCASTING or (kind == "MatMul" and len(result) > 2):
        return all(map(lines_up, operands))
    if kind == "GatherElements":
        return batched.issuperset(operands) and attributes.get_int("axis", 0) % len(result) > 0
    if operands[0] in batched and batched.isdisjoint(operands[1:]):
        rank = len(shapes[operands[0].name])
        if kind in _PER_IMAGE:
            return True
        if kind in _DEFAULT_AXES:
            axis = attributes.get_int("axis", _DEFAULT_AXES[kind]) % rank
            return axis == 1 if kind == "Flatten" else axis > 0
        if kind in ("ReduceMax", "ReduceMean", "ReduceSum"):
            axes = constant(operands[1]) if operands[1:] else attributes.get_ints("axes")
            return axes is not None and len(axes) > 0 and all(axis % rank for axis in axes)
        if kind in ("Gemm", "MatMul"):
            return rank == 2 and not attributes.get_int("transA", 0)
        if kind == "Reshape":
            return min(result) > 0
        if kind == "Transpose":
            return tuple(attributes.get_ints("perm", ()))[:1] == (0,)
        if kind == "Resize":
            return "axes" not in attributes and starts_with_one(2)
        if kind in ("Expand", "Tile"):
            return rank == len(result) and starts_with_one(1)
    return keeps_images_apart(node, batched, batched, shapes)
