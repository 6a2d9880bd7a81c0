"""The range of shapes that an engine is built for."""

from __future__ import annotations

from deployrt.backends.base import LoadRequest
from deployrt.errors import BackendError, OptionError
from deployrt.log import warn_once
from deployrt.tensors import ShapeRange, TensorSpec


def derive_profile(request: LoadRequest) -> dict[str, ShapeRange]:
    """The user's ranges, else those of the preprocessing, else the model's own sizes."""
    option = request.option.trt_option
    specs = {spec.name: spec for spec in request.store.info.inputs}
    for name in option.shapes.keys() - specs.keys():
        warn_once(f"A shape was set for {name!r}, but the model's inputs are {list(specs)}")
    given = {name: _checked(specs[name], r) for name, r in option.shapes.items() if name in specs}

    # Inputs that the user left out follow the batch of the others.
    largest = option.requested_batch_size or 1
    batch = next(
        (
            (r.min[0], r.opt[0], r.max[0])
            for name, r in given.items()
            if specs[name].shape[:1] == (-1,)
        ),
        (1, largest, largest),
    )
    return {
        name: given.get(name) or _derived(spec, request.shapes.get(name), batch)
        for name, spec in specs.items()
    }


def _checked(spec: TensorSpec, given: ShapeRange) -> ShapeRange:
    if len(given.min) != len(spec.shape) or any(
        0 <= known != size for known, size in zip(spec.shape, given.pattern, strict=True)
    ):
        raise OptionError(
            f"The range {given} set for {spec.name!r} contradicts its shape in the model, "
            f"{list(spec.shape)}"
        )
    return given


def _derived(spec: TensorSpec, known: ShapeRange | None, batch: tuple[int, int, int]) -> ShapeRange:
    if known is None and -1 in spec.shape[1:]:
        raise BackendError(
            f"TensorRT needs a range of shapes for the input {spec.name!r}, {list(spec.shape)}",
            f"Call option.trt_option.set_shape({spec.name!r}, min, opt, max).",
        )
    shapes = (known.min, known.opt, known.max) if known else (spec.shape,) * 3
    if spec.shape[:1] != (-1,):
        return ShapeRange(*shapes)
    return ShapeRange(*((size, *shape[1:]) for size, shape in zip(batch, shapes, strict=True)))
