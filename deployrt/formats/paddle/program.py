"""A Paddle program in one form, whichever file format it came from."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from deployrt.errors import ModelError
from deployrt.tensors import TensorSpec

MAX_TENSOR_ELEMENTS = 1 << 30
MAX_TENSOR_RANK = 9  # Paddle's own limit.
_PER_IMAGE_INPUTS = ("image", "im_shape", "scale_factor")


@dataclass(frozen=True)
class Operator:
    """Types, slots and attributes go by their names in the .pdmodel format."""

    type: str
    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]
    attributes: dict[str, Any]
    position: int  # Among the operators of the file.

    def reads(self) -> Iterator[str]:
        return (name for names in self.inputs.values() for name in names)

    def writes(self) -> Iterator[str]:
        return (name for names in self.outputs.values() for name in names)


class Output(NamedTuple):
    name: str  # What callers know it by.
    variable: str


@dataclass(frozen=True)
class Program:
    operators: tuple[Operator, ...]
    tensors: dict[str, TensorSpec]  # As declared. Variables of other kinds are not listed.
    inputs: tuple[str, ...]
    outputs: tuple[Output, ...]
    weights: tuple[str, ...]  # In the order of the combined weights file.
    has_control_flow: bool = False
    inner_types: frozenset[str] = frozenset()  # Of the operators inside its branches and loops.
    format_version: int | None = None  # Of the JSON format.

    def input_specs(self) -> tuple[TensorSpec, ...]:
        return tuple(self.tensors[name] for name in self.inputs)

    def output_specs(self) -> tuple[TensorSpec, ...]:
        declared = ((name, self.tensors[variable]) for name, variable in self.outputs)
        return tuple(TensorSpec(name, spec.shape, spec.dtype) for name, spec in declared)

    def has_batch_axis(self, input_name: str) -> bool:
        """Whether an input's first axis is known to count the same thing as the others'."""
        return input_name in _PER_IMAGE_INPUTS or len(self.inputs) == 1

    def pinned_batch(self) -> int | None:
        """The batch that the export built in, where it may well take any.

        PaddleDetection pins it in all inputs, in all but the image, or in PicoDet's raw outputs.
        """
        specs = self.input_specs()
        if not all(spec.shape and self.has_batch_axis(spec.name) for spec in specs):
            return None
        sizes = {spec.shape[0] for spec in specs}
        if sizes == {1} or (len(sizes) == 2 and -1 in sizes):
            return max(sizes)
        for_one = all(spec.shape[:1] == (1,) for spec in self.output_specs())
        return 1 if sizes == {-1} and "image" in self.inputs and for_one else None

    def with_batch_pinned(self) -> Program:
        """The program with its pinned batch, if it has one, declared in every input."""
        if not (batch := self.pinned_batch()):
            return self
        inputs = {s.name: replace(s, shape=(batch, *s.shape[1:])) for s in self.input_specs()}
        return replace(self, tensors=self.tensors | inputs)

    def live_operators(self) -> list[Operator]:
        """The operators that the outputs depend on, in order."""
        if self.has_control_flow:  # Inner blocks may read any variable.
            return list(self.operators)
        needed = {output.variable for output in self.outputs}
        live = []
        for operator in reversed(self.operators):
            if needed.intersection(operator.writes()):
                needed.update(operator.reads())
                live.append(operator)
        return live[::-1]


def check_size(shape: Iterable[int], what: str) -> None:
    """Refuse a tensor past the limits. Unknown sizes count as 1."""
    sizes = list(shape)
    if len(sizes) > MAX_TENSOR_RANK:
        raise ModelError(f"{what} has {len(sizes)} axes; the limit is {MAX_TENSOR_RANK}")
    if math.prod(max(size, 1) for size in sizes) > MAX_TENSOR_ELEMENTS:
        raise ModelError(
            f"{what} has the shape {sizes}; the limit is {MAX_TENSOR_ELEMENTS:,} elements"
        )


def check_program(program: Program, file: str) -> None:
    """Refuse a program that cannot be what an exporter wrote."""
    if not program.inputs or not program.outputs:
        raise ModelError(
            f"{file} has no inputs or no outputs, so it is not a Paddle inference model. "
            "Export the model for inference."
        )
    for spec in program.tensors.values():
        check_size(spec.shape, f"The tensor {spec.name!r} in {file}")
    fetched = [output.variable for output in program.outputs]
    for name in (*program.inputs, *program.weights, *fetched):
        if name not in program.tensors:
            raise ModelError(f"{file} is damaged: {name!r} is not declared as a tensor")
    for names in (program.inputs, [output.name for output in program.outputs]):
        if len(set(names)) < len(names) or not all(names):
            raise ModelError(f"{file} is damaged: names are empty or repeated in {list(names)}")
    if program.has_control_flow:
        return
    known = {*program.inputs, *program.weights}

    def check_known(names: Iterable[str], reader: str) -> None:
        for name in names:
            if name not in known and name in program.tensors:
                raise ModelError(f"{file} is damaged: {reader} reads {name!r}, which nothing sets")

    for operator in program.operators:
        check_known(operator.reads(), f"the operator {operator.type}")
        known.update(operator.writes())
    check_known(fetched, "an output")
