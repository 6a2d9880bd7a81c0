"""Checking inputs before a backend sees them, and fitting batches to what it takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from deployrt.backends.base import Session
from deployrt.errors import InputError
from deployrt.tensors import Shape, ShapeRange, TensorSpec

Feeds = dict[str, np.ndarray]


def to_feeds(data: Mapping[str, Any], specs: Sequence[TensorSpec]) -> Feeds:
    """Contiguous arrays of the model's types, by input name."""
    names = [spec.name for spec in specs]
    if not isinstance(data, Mapping):
        raise InputError(
            f"Inputs must be a dict of arrays named {names}, not {type(data).__name__}"
        )
    if set(data) != set(names):
        raise InputError(f"The model's inputs are {names}, but it was given {list(data)}")
    return {spec.name: _to_array(data[spec.name], spec) for spec in specs}


def _to_array(value: Any, spec: TensorSpec) -> np.ndarray:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"Input {spec.name!r} is not an array: {error}") from error
    wanted = np.dtype(spec.dtype)
    # Floats take the model's width. Integers for floats usually mean a forgotten normalisation.
    if array.dtype.kind != wanted.kind:
        raise InputError(f"Input {spec.name!r} must be {wanted}, not {array.dtype}")
    if array.ndim != len(spec.shape):
        check_shape(array.shape, spec, None)
    converted = np.asarray(array, wanted, order="C")
    if wanted.kind != "f" and array.dtype != wanted and not np.array_equal(converted, array):
        raise InputError(f"Input {spec.name!r} has values that do not fit {wanted}")
    return converted


def check_shape(shape: Shape, spec: TensorSpec, allowed: ShapeRange | None) -> None:
    if len(shape) != len(spec.shape) or any(
        0 <= known != size for known, size in zip(spec.shape, shape, strict=True)
    ):
        raise InputError(
            f"Input {spec.name!r} has shape {list(shape)}, but the model takes {list(spec.shape)}"
        )
    if allowed is not None and not allowed.holds(shape):
        raise InputError(
            f"Input {spec.name!r} has shape {list(shape)}, outside the range {allowed} that the "
            "model was loaded for. On TensorRT, widen it with option.trt_option.set_shape(...)."
        )


def batch_limits(
    session: Session, specs: Sequence[TensorSpec], ranges: Mapping[str, ShapeRange]
) -> tuple[int, int | None]:
    """The smallest and largest batch of one call."""
    lows, highs = [1], [] if session.max_batch is None else [session.max_batch]
    for spec in specs:
        if spec.shape and spec.name in ranges:
            lows.append(ranges[spec.name].min[0])
            highs.append(ranges[spec.name].max[0])
        elif len(spec.shape) == 4 and spec.shape[0] > 0:
            lows.append(spec.shape[0])
            highs.append(spec.shape[0])
    return max(lows), min(highs, default=None)


def split_batch(feeds: Feeds, largest: int | None) -> list[Feeds]:
    """Split along the first axis, if all inputs agree that it is the batch."""
    sizes = {array.shape[:1] for array in feeds.values()}
    total = next(iter(sizes)) if len(sizes) == 1 else ()
    if largest is None or not total or total[0] <= largest:
        return [feeds]
    return [
        {name: array[start : start + largest] for name, array in feeds.items()}
        for start in range(0, total[0], largest)
    ]


def join_batch(parts: Sequence[Feeds], specs: Sequence[TensorSpec], largest: int | None) -> Feeds:
    if len(parts) == 1:
        return parts[0]
    for spec in specs:
        if not spec.shape or spec.shape[0] not in (-1, largest):
            raise InputError(
                f"The batch is above the maximum of {largest}, and it cannot be split because "
                f"the output {spec.name!r} has no batch axis"
            )
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
