"""The sizes that a graph declares for its inputs and outputs."""

from __future__ import annotations

from collections.abc import Iterable

import onnx_ir as ir

from deployrt.errors import OptionError
from deployrt.graph.editing import sizes
from deployrt.tensors import Shape


def fix_input_shapes(model: ir.Model, shapes: Iterable[tuple[str, Shape]]) -> bool:
    """Give open dimensions the sizes in ``shapes``, where -1 leaves one as it is."""
    inputs = {value.name: value for value in model.graph.inputs}
    changed = False
    for name, wanted in shapes:
        if name not in inputs:
            raise OptionError(f"The model has no input {name!r}. Its inputs are {list(inputs)}.")
        value = inputs[name]
        before = sizes(value)
        if before is not None and not _fits(wanted, before):
            raise OptionError(
                f"The input {name!r} cannot take the shape {list(wanted)}: the model has "
                f"{list(before)}, and only a -1 can be set. Export it again at that size."
            )
        declared = [None] * len(wanted) if value.shape is None else list(value.shape)
        value.shape = ir.Shape(
            [int(new) if new >= 0 else old for new, old in zip(wanted, declared, strict=True)]
        )
        changed |= sizes(value) != before
    return changed


def open_output_shapes(model: ir.Model) -> None:
    """Keep only their ranks."""
    for value in model.graph.outputs:
        if value.shape is not None and not (value.is_graph_input() or value.is_initializer()):
            value.shape = ir.Shape([None] * len(value.shape))


def _fits(wanted: Shape, declared: Shape) -> bool:
    return len(wanted) == len(declared) and all(
        min(new, old) < 0 or new == old for new, old in zip(wanted, declared, strict=True)
    )
