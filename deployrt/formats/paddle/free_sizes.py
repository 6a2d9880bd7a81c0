"""Exports that declare one image size, and are fed others by their own toolkits."""

from __future__ import annotations

from dataclasses import replace

from deployrt.formats.paddle.program import Program
from deployrt.tensors import TensorSpec


def with_free_sizes(program: Program, first_axis: int) -> Program:
    """Free the image's axes from this one on, and forget the sizes that were worked out from them.

    An output keeps its last axis.
    """
    weights, outputs = set(program.weights), {output.variable for output in program.outputs}

    def freed(spec: TensorSpec) -> TensorSpec:
        start = first_axis if spec.name in program.inputs else 0
        end = 0 if spec.name in weights else len(spec.shape) - (spec.name in outputs)
        sizes = enumerate(spec.shape)
        return replace(
            spec, shape=tuple(-1 if start <= at < end and n > 1 else n for at, n in sizes)
        )

    return replace(program, tensors={name: freed(spec) for name, spec in program.tensors.items()})


def is_text_line_of_fixed_width(program: Program) -> bool:
    """PP-OCR's recognisers up to v2 declare a width of 100, and read lines of any."""
    inputs, outputs = program.input_specs(), program.output_specs()
    return (
        [spec.shape[1:3] for spec in inputs] in ([(3, 32)], [(3, 48)])
        and inputs[0].shape[-1] > 0
        and [len(spec.shape) for spec in outputs] == [3]
        and any(operator.type == "rnn" for operator in program.operators)
    )
