"""Folding a list of steps into the one record that a kernel runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from deployrt.ops.image.base import Bordered, Resizing, Step
from deployrt.ops.image.plan import Geometry, ImagePlan, Triple
from deployrt.ops.image.steps import (
    CenterCrop,
    NormalizeImage,
    Pad,
    PadStride,
    Permute,
    SwapColours,
    ToFloat,
)

_BLACK = (0.0, 0.0, 0.0)


def fuse(steps: Sequence[Step], geometry: Callable[[int, int], Geometry]) -> ImagePlan | None:
    """The plan for at most one resize, first; then crops, or one border and one PadStride."""
    active = [step for step in steps if not isinstance(step, Permute)]
    start, floats = _past_colour_steps(active)
    resizing = next((step for step in active[start:][:1] if isinstance(step, Resizing)), None)
    interpolation = resizing.interpolation if resizing else "nearest"
    if floats and interpolation not in ("nearest", "linear", "cubic"):
        return None
    pad_fill = stride_fill = None
    has_border = any(isinstance(step, Bordered | Pad | PadStride) for step in active)
    scale, offset, to_rgb = np.ones(3), np.zeros(3), True
    for index, step in enumerate(active):
        later = active[index + 1 :]
        if step.swaps_colours:
            scale, offset, to_rgb = scale[::-1], offset[::-1], not to_rgb
        if step is resizing and index == start:
            if isinstance(step, Bordered):
                pad_fill = _normalised(np.array(step.fill) if floats else np.rint(step.fill), later)
        elif isinstance(step, Pad) and pad_fill is None and stride_fill is None:
            pad_fill = _normalised(np.array(step.fill_value), later)
        elif isinstance(step, PadStride) and stride_fill is None:
            stride_fill = _normalised(np.zeros(3), later)
        elif isinstance(step, NormalizeImage):
            if step.is_scale:
                scale, offset = scale / 255, offset / 255
            if step.norm_type == "mean_std":
                scale, offset = scale / step.std, (offset - step.mean) / step.std
        elif not isinstance(step, SwapColours | ToFloat) and (
            has_border or not isinstance(step, CenterCrop)
        ):
            return None
    return ImagePlan(
        geometry=geometry,
        resize=resizing.resize if resizing else np.asarray,
        interpolation=interpolation,
        to_rgb=to_rgb,
        scale=_triple(scale),
        offset=_triple(offset),
        pad_fill=pad_fill or _BLACK,
        stride_fill=stride_fill or _BLACK,
        channels_first=len(active) < len(steps),
        in_floats=floats and interpolation != "nearest",
    )


def _past_colour_steps(steps: Sequence[Step]) -> tuple[int, bool]:
    """The first step that a resize could not change places with, and whether it gets floats."""
    floats = False
    for index, step in enumerate(steps):
        floats |= isinstance(step, ToFloat)
        if not (
            isinstance(step, SwapColours | ToFloat) or (floats and type(step) is NormalizeImage)
        ):
            return index, floats
    return len(steps), floats


def level_table(steps: Sequence[Step]) -> np.ndarray:
    """float32 [3, 256]: what each level of each colour becomes.

    The steps themselves fill it, so a look-up equals the reference to the last bit.
    """
    levels = np.repeat(np.arange(256), 3).reshape(256, 3)
    return np.ascontiguousarray(_normalise(levels, steps).T)


def _normalise(pixels: np.ndarray, steps: Sequence[Step]) -> np.ndarray:
    pixels = pixels.astype(np.float32)
    for step in steps:
        if isinstance(step, NormalizeImage):
            pixels = step.apply(pixels)
        elif step.swaps_colours:
            pixels = pixels[..., ::-1]
    return pixels


def _normalised(colour: np.ndarray, steps: Sequence[Step]) -> Triple:
    return _triple(_normalise(colour, steps))


def _triple(colour: np.ndarray) -> Triple:
    red, green, blue = colour.tolist()
    return red, green, blue
