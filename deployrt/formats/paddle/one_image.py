"""Exports that declare other shapes than they are made for."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from deployrt.formats.paddle.source import PaddleSource
from deployrt.formats.source import content_digest
from deployrt.tensors import TensorSpec

if TYPE_CHECKING:
    from deployrt.formats.paddle.program import Program
    from deployrt.formats.paddle.reader import ProgramFile


class OneImageSource(PaddleSource):
    """A program that declares any batch, but is to get one image at a time.

    With ``any_size``, the image's declared size does not hold either.
    """

    def __init__(self, source: PaddleSource, any_size: bool = False) -> None:
        vars(self).update(vars(source))
        self._any_size = any_size

    def fingerprint(self) -> str:
        return content_digest([super().fingerprint().encode(), bytes([self._any_size])])

    def _read(self) -> ProgramFile:
        file = super()._read()
        program = _at_any_size(file.program) if self._any_size else file.program
        inputs = {
            one.name: replace(one, shape=(1, *one.shape[1:])) for one in program.input_specs()
        }
        file.program = replace(program, tensors=program.tensors | inputs)
        return file


def _at_any_size(program: Program) -> Program:
    """Forget the sizes that the exporter worked out from that of the image."""
    kept = {*program.weights, *(output.variable for output in program.outputs)}

    def freed(spec: TensorSpec) -> TensorSpec:
        if spec.name in kept:
            return spec
        first = 2 if spec.name in program.inputs else 0
        rest = (size if size == 1 else -1 for size in spec.shape[first:])
        return replace(spec, shape=(*spec.shape[:first], *rest))

    return replace(program, tensors={name: freed(spec) for name, spec in program.tensors.items()})
