"""Turns a Paddle program into an ONNX graph."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import onnx
import onnx_ir as ir

from deployrt.errors import UnsupportedModelError
from deployrt.formats.paddle.builder import BATCH, Dim, GraphBuilder, Tensor
from deployrt.formats.paddle.operators import CONVERTERS, Call
from deployrt.formats.paddle.program import Operator, Program, check_size
from deployrt.tensors import TensorSpec

# What operands or attributes that a converter does not expect lead to.
_CONVERSION_FAULTS = (
    ValueError,
    LookupError,
    TypeError,
    ArithmeticError,
    ir.serde.SerdeError,
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
)


def convert(program: Program, weights: Mapping[str, np.ndarray], file: str) -> ir.Model:
    """The weights are not copied. Raises ``UnsupportedModelError`` with the reason."""
    types = program.inner_types.union(op.type for op in program.live_operators())
    unknown = sorted(types - CONVERTERS.keys())
    if unknown:
        raise UnsupportedModelError(
            f"{file} uses operators that deployrt cannot convert: {', '.join(unknown)}"
        )
    if program.pinned_batch():
        try:
            return _Conversion(program, weights, file, free_batch=True).run()
        except UnsupportedModelError:
            pass  # The batch is built in too deeply, so it stays as it was exported.
    return _Conversion(program.with_batch_pinned(), weights, file, free_batch=False).run()


class _Conversion:
    def __init__(
        self, program: Program, weights: Mapping[str, np.ndarray], file: str, free_batch: bool
    ) -> None:
        self._program, self._weights, self._file = program, weights, file
        self._free_batch = free_batch
        self._graph = GraphBuilder()
        self._values: dict[str, Tensor] = {}
        self._trusts_declared = True

    def run(self) -> ir.Model:
        step = "its inputs"
        try:
            for spec in self._program.input_specs():
                self._values[spec.name] = self._graph.input(spec.name, spec.dtype, self._dims(spec))
            for operator in self._program.live_operators():
                step = f"the operator {operator.type} that gives {next(operator.writes(), '')!r}"
                with np.errstate(all="ignore"):
                    self._convert(operator)
            step = "its outputs"
            outputs = {name: self._lookup(variable) for name, variable in self._program.outputs}
            if self._free_batch and any(out.shape[:1] != (BATCH,) for out in outputs.values()):
                raise ValueError("they do not follow the batch")
            return self._graph.finish(outputs)
        except _CONVERSION_FAULTS as error:
            reason = f"{error} is missing" if isinstance(error, KeyError) else error
            raise UnsupportedModelError(
                f"{self._file}: deployrt cannot convert {step}: {reason}"
            ) from error

    def _dims(self, spec: TensorSpec) -> list[Dim]:
        dims: list[Dim] = [None if size < 0 else size for size in spec.shape]
        if self._free_batch or (dims[:1] == [None] and self._program.has_batch_axis(spec.name)):
            dims[0] = BATCH
        return dims

    def _lookup(self, variable: str) -> Tensor:
        if variable not in self._values:
            if self._program.tensors[variable].dtype == "bfloat16":
                raise ValueError(f"{variable!r} is bfloat16")
            self._values[variable] = self._graph.constant(self._weights[variable])
        return self._values[variable]

    def _convert(self, operator: Operator) -> None:
        converter = CONVERTERS[operator.type]
        names = [name for slot in converter.outputs for name in operator.outputs[slot]]
        declared = [self._program.tensors[name] for name in names]
        inputs = {slot: list(map(self._lookup, given)) for slot, given in operator.inputs.items()}
        call = Call(operator.type, inputs, operator.attributes, declared, self._free_batch)
        made = converter.function(self._graph, call)
        if operator.type == "cumsum" and call.get("flatten", False):
            # Paddle declares the product of the sizes, even of two -1s, and goes on from that.
            self._trusts_declared &= all(isinstance(dim, int) for dim in call["X"].shape)
        for spec, tensor in zip(declared, made if isinstance(made, list) else [made], strict=True):
            known = (dim if isinstance(dim, int) else -1 for dim in tensor.shape)
            check_size(known, f"The tensor {spec.name!r} in {self._file}")
            self._values[spec.name] = self._reconcile(tensor, spec)

    def _reconcile(self, tensor: Tensor, spec: TensorSpec) -> Tensor:
        """Take from the declared shape what inference could not tell."""
        if tensor.rank == 0 and spec.shape == (1,):  # Before 2.5, Paddle had no scalars.
            if tensor.constant is not None:
                return self._graph.constant(tensor.constant.reshape(1))
            vector = self._graph.add("Unsqueeze", tensor, self._graph.vector([0]))
            vector.sizes = tensor.sizes
            return vector
        if tensor.rank == len(spec.shape) and self._trusts_declared:
            first_trusted = 1 if self._free_batch else 0
            tensor.shape = tuple(
                size if dim is None and size > 0 and axis >= first_trusted else dim
                for axis, (dim, size) in enumerate(zip(tensor.shape, spec.shape, strict=True))
            )
        return tensor
