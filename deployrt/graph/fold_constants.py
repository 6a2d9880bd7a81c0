"""Propagate shapes, and work out now whatever does not depend on the inputs' contents."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import onnx
import onnx_ir as ir
from onnx.reference import ReferenceEvaluator

from deployrt.graph.editing import (
    Builder,
    attribute,
    constant,
    constant_tensor,
    is_op,
    opset_of,
    replace_node,
    sizes,
)
from deployrt.graph.shapes import MAX_SHAPE_ELEMENTS, Dim, Shapes, shape_input

# Folding may add this many elements to a model, and one node this many. Past either limit, a node
# such as Expand stays in the graph.
MAX_ADDED_ELEMENTS = 1 << 25
MAX_ADDED_ELEMENTS_PER_NODE = 1 << 22

# These only move the elements of their first input, or for Concat of all inputs.
_MOVES = ("Concat", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Unsqueeze")
# Not random, not quantisation (which backends must see), and quick in ONNX's own evaluator.
_FOLDABLE = frozenset(_MOVES).union(
    ("Abs", "Add", "And", "Cast", "CastLike", "Ceil", "Clip", "ConstantOfShape", "Cos", "CumSum"),
    ("Div", "Equal", "Exp", "Expand", "Flatten", "Floor", "Greater", "GreaterOrEqual", "Less"),
    ("LessOrEqual", "Log", "MatMul", "Max", "Min", "Mod", "Mul", "Neg", "Not", "Or", "Pow"),
    ("Range", "Reciprocal", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"),
    ("Relu", "Round", "ScatterND", "Sigmoid", "Sign", "Sin", "Sqrt", "Sub", "Tile", "Transpose"),
    ("Trilu", "Where", "Xor"),
)
_SIZE_TYPES = (ir.DataType.INT32, ir.DataType.INT64)


def fold_constants(model: ir.Model) -> bool:
    """Give values their types and shapes, and replace constant results by initializers.

    Shapes that are known in part fold too, so an open batch size leaves little arithmetic behind.
    """
    folder = _Folder(model)
    changed = False
    for node in list(model.graph):
        changed |= folder.visit(node)
    return changed


class _Folder:
    def __init__(self, model: ir.Model) -> None:
        self.model = model
        self.shapes = Shapes(opset_of(model))
        self.partial: dict[ir.Value, np.ndarray] = {}  # Arrays of Dim.
        self.budget = MAX_ADDED_ELEMENTS

    def visit(self, node: ir.Node) -> bool:
        listed = self._entries(shape_input(node))
        requested = tuple(listed.tolist()) if listed is not None and listed.ndim == 1 else None
        self.shapes.infer(node, requested)
        if node.domain or (is_op(node, "Identity") and node.outputs[0].is_graph_output()):
            return False
        results = self._from_constants(node) or self._from_sizes(node)
        if results:
            build = Builder(self.model, node)
            replace_node(self.model, node, *(build.constant(data) for data in results))
            return True
        return is_op(node, "Reshape") and self._fix_reshape(node)

    def _from_constants(self, node: ir.Node) -> list[np.ndarray] | None:
        tensors = [constant_tensor(value) for value in node.inputs if value is not None]
        shapes = [sizes(output) for output in node.outputs]
        if node.op_type not in _FOLDABLE or any(tensor is None for tensor in tensors):
            return None
        if any(shape is None or -1 in shape for shape in shapes):
            return None
        added = sum(math.prod(shape or ()) for shape in shapes)
        added -= sum(tensor.size for tensor in tensors if tensor is not None)
        if added > min(self.budget, MAX_ADDED_ELEMENTS_PER_NODE):
            return None
        results = self._evaluate(node, [constant(value) for value in node.inputs])
        dtypes = [output.dtype for output in node.outputs]
        if [result.shape for result in results] != shapes or not all(map(_is_plain, dtypes)):
            return None
        self.budget -= max(added, 0)
        return [
            result.astype(dtype.numpy(), copy=False)
            for result, dtype in zip(results, dtypes, strict=True)
            if dtype is not None
        ]

    def _evaluate(self, node: ir.Node, arrays: Sequence[np.ndarray | None]) -> list[np.ndarray]:
        proto = ir.serde.serialize_node(node)
        feeds = {}
        for index, array in enumerate(arrays):
            if array is not None:
                proto.input[index] = f"operand {index}"
                feeds[proto.input[index]] = array
        try:
            with np.errstate(all="ignore"):
                if is_op(node, "Div") and feeds["operand 0"].dtype.kind == "i":
                    # The evaluator's rounding differs between versions. ONNX rounds towards zero.
                    dividend, divisor = feeds.values()
                    return [np.asarray((dividend - np.fmod(dividend, divisor)) // divisor)]
                # Given a bare node, the evaluator would ignore the opset.
                graph = onnx.GraphProto(node=[proto])
                evaluator = ReferenceEvaluator(graph, opsets={"": self.shapes.opset})
                return [np.asarray(result) for result in evaluator.run(list(proto.output), feeds)]
        except Exception:  # It raises all sorts. The node stays, for the backend to run or refuse.
            return []

    def _from_sizes(self, node: ir.Node) -> list[np.ndarray] | None:
        """Follow the entries of shapes through the graph; give them once all are numbers."""
        dtype = node.outputs[0].dtype if node.outputs else None
        if dtype is None or dtype not in _SIZE_TYPES:
            return None
        results = self._move_entries(node)
        if len(results) != len(node.outputs):
            return None
        if all(isinstance(entry, int) for result in results for entry in result.flat):
            return [result.astype(np.int64).astype(dtype.numpy()) for result in results]
        self.partial.update(zip(node.outputs, results, strict=True))
        return None

    def _move_entries(self, node: ir.Node) -> list[np.ndarray]:
        if is_op(node, "Shape", "Size"):
            dims = self.shapes.of(node.inputs[0])
            if dims is None:
                return []
            if is_op(node, "Shape"):
                return [np.array(dims[attribute(node, "start") : attribute(node, "end")], object)]
            numbers = [dim for dim in dims if isinstance(dim, int)]
            return [np.array(math.prod(numbers), object)] if len(numbers) == len(dims) else []
        if is_op(node, "Cast") and node.inputs[0] in self.partial:
            return [self.partial[node.inputs[0]]]
        if not is_op(node, *_MOVES):
            return []
        moved = len(node.inputs) if is_op(node, "Concat") else 1
        if any(v is not None and constant_tensor(v) is None for v in node.inputs[moved:]):
            return []
        # Run the operator on the entries' places in one table, then look the results up.
        table: list[Dim] = []
        places = []
        for value in node.inputs[:moved]:
            entries = self._entries(value)
            if entries is None:
                return []
            places.append(len(table) + np.arange(entries.size).reshape(entries.shape))
            table.extend(entries.flat)
        results = self._evaluate(node, [*places, *map(constant, node.inputs[moved:])])
        return [np.array(table, object)[result.ravel()].reshape(result.shape) for result in results]

    def _entries(self, value: ir.Value | None) -> np.ndarray | None:
        """What is known of the contents of a short list of whole numbers."""
        if value is None or value in self.partial:
            return None if value is None else self.partial[value]
        dims = self.shapes.of(value)
        if dims is None or value.dtype not in _SIZE_TYPES:
            return None
        shape = [dim for dim in dims if isinstance(dim, int)]
        if len(shape) != len(dims) or math.prod(shape) > MAX_SHAPE_ELEMENTS:
            return None
        data = constant(value)
        return np.full(shape, None, object) if data is None else data.astype(object)

    def _fix_reshape(self, node: ir.Node) -> bool:
        """Spell a computed shape with 0 (as the input) and -1 (the rest), where that is enough."""
        result = self.shapes.of(node.outputs[0])
        if node.inputs[1] not in self.partial or attribute(node, "allowzero") or result is None:
            return False
        source = self.shapes.of(node.inputs[0]) or ()
        spelled, copied = [], []
        for axis, dim in enumerate(result):
            if source[axis : axis + 1] == (dim,) and not isinstance(dim, int):
                spelled.append(0)
                copied.append(dim)
            else:
                spelled.append(dim if isinstance(dim, int) else -1)
        # Beside a dimension that may be empty, such as a count of detections, -1 has no answer.
        may_be_empty = not all(map(self.shapes.is_input_size, copied))
        if 0 in result or spelled.count(-1) > (0 if may_be_empty else 1):
            return False
        node.replace_input_with(1, Builder(self.model, node).constant(spelled, "shape"))
        return True


def _is_plain(dtype: ir.DataType | None) -> bool:
    """Whether NumPy itself has this type."""
    return dtype is not None and dtype.numpy().type.__module__ == "numpy" and not dtype.is_string()
