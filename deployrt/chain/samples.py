"""The inputs on which backends are compared: a real photo, wherever one fits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib.resources import files

import numpy as np

from deployrt.backends.base import LoadRequest, Session
from deployrt.tensors import Shape, ShapeRange, TensorSpec

Arrays = dict[str, np.ndarray]

_LONGEST_SETTING = 8  # An input with no more values for each image holds sizes or thresholds.
# Strides divide these. Their odd multiples upset what a backend assumed from the first size.
_OTHER_SIZE = (32, 96)
_LEAST_SIDE = 64


def make_samples(
    session: Session, request: LoadRequest, trial: Arrays, other_size: bool
) -> list[Arrays]:
    """One of the trial's size. Then a batch, for an engine's profile or along with another size."""
    specs, ranges = request.store.info.inputs, session.ranges or request.shapes
    given = request.sample() if request.sample else {}
    usual = {name: array.shape for name, array in trial.items()}
    if session.ranges:  # An engine's usual batch may be large, and the reference is slow.
        usual = {one.name: _with_batch(usual[one.name], one, ranges, 1) for one in specs}
    plans = [usual]
    if other_size or session.ranges:
        batch = min(2, session.max_batch or 2)
        other = {one.name: _with_batch(usual[one.name], one, ranges, batch) for one in specs}
        if other_size:
            other = {one.name: _with_other_size(other[one.name], one, ranges) for one in specs}
        plans += [other] if other != plans[0] else []
    return [_fill(specs, shapes, given, trial) for shapes in plans]


def shaken(feeds: Arrays, share: float, seed: int) -> list[Arrays]:
    """Two copies, moved in opposite directions by noise of this share of each input's range."""
    pair = [dict(feeds), dict(feeds)]
    for name, array in feeds.items():
        if _holds_data(array.shape, array.dtype):
            low, high = float(array.min()), float(array.max())
            noise = np.random.default_rng(seed).standard_normal(array.shape, np.float32)
            noise *= share * (high - low)
            for copy, step in zip(pair, (noise, -noise), strict=True):
                step = step if array.dtype.kind == "f" else np.rint(step)
                copy[name] = np.clip(array + step, low, high).astype(array.dtype)
    return pair


def _with_batch(
    shape: Shape, spec: TensorSpec, ranges: Mapping[str, ShapeRange], batch: int
) -> Shape:
    if not shape or spec.shape[0] >= 0:
        return shape
    if allowed := ranges.get(spec.name):
        batch = min(max(batch, allowed.min[0]), allowed.max[0])
    return batch, *shape[1:]


def _with_other_size(shape: Shape, spec: TensorSpec, ranges: Mapping[str, ShapeRange]) -> Shape:
    if len(shape) != 4:
        return shape
    changed, allowed = list(shape), ranges.get(spec.name)
    for axis, step in zip((2, 3), _OTHER_SIZE, strict=True):
        for size in (shape[axis] - step, shape[axis] + step) if spec.shape[axis] < 0 else ():
            if allowed.min[axis] <= size <= allowed.max[axis] if allowed else size >= _LEAST_SIDE:
                changed[axis] = size
                break
    return tuple(changed)


def _holds_data(shape: Shape, dtype: np.dtype) -> bool:
    count = np.prod(shape[1:] or shape)
    return (dtype.kind == "f" or dtype == np.uint8) and bool(count > _LONGEST_SETTING)


def _fill(
    specs: Sequence[TensorSpec], shapes: Mapping[str, Shape], given: Arrays, trial: Arrays
) -> Arrays:
    feeds = {}
    for spec in specs:
        shape, dtype = shapes[spec.name], np.dtype(spec.dtype)
        if spec.name in given or not _holds_data(shape, dtype):
            array = given.get(spec.name, trial[spec.name])
        else:
            array = _made_up(shape) * (1 if dtype.kind == "f" else 255)
        feeds[spec.name] = np.array(_resampled(array, shape), dtype, order="C")
    images = [array for array in feeds.values() if array.ndim == 4]
    for image in images:
        image[1::2] = image[1::2, :, ::-1]  # So that a backend that mixes up a batch shows it.
    if images and "im_shape" in feeds and feeds["im_shape"].shape[1:] == (2,):
        feeds["im_shape"][...] = images[0].shape[2:]
    return feeds


def _resampled(array: np.ndarray, shape: Shape) -> np.ndarray:
    for axis, size in enumerate(shape):
        if size != array.shape[axis]:
            array = array.take(np.arange(size) * array.shape[axis] // size, axis)
    return array


def _made_up(shape: Shape) -> np.ndarray:
    """Values from 0 to 1, for a model whose preprocessing is not known."""
    noise = np.random.default_rng(0).random(shape, np.float32)
    if len(shape) != 4 or not {shape[1], shape[3]} & {1, 3}:
        return noise
    import cv2

    encoded = files("deployrt").joinpath("hub/photo/coffee.jpg").read_bytes()
    photo = np.asarray(cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_COLOR))[..., ::-1]
    photo = photo.transpose(2, 0, 1) if shape[1] in (1, 3) else photo
    return (_resampled(photo[None], shape) + noise) / 256  # The noise parts equal pixels.
