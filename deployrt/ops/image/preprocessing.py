"""A model's preprocessing: its steps, where they put an image, and two ways to run them."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Callable, Mapping
from reprlib import repr as shortened
from typing import Any

import cv2
import numpy as np

from deployrt.errors import InputError, OptionError
from deployrt.ops.image.base import Bounds, Step, stretched
from deployrt.ops.image.cpu import HostKernel
from deployrt.ops.image.fusion import fuse, level_table
from deployrt.ops.image.plan import Geometry, ImagePlan, Size
from deployrt.ops.image.steps import STEPS, Permute

MAX_STEPS = 32
MAX_TENSOR_PIXELS = 2**26  # After any step; 8192 x 8192, or 768 MB as float32.

_USUAL_IMAGE = (480, 640)


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """Steps that start from RGB. Images come in as BGR uint8 HWC, with any strides."""

    steps: tuple[Step, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "steps", tuple(self.steps))
        if len(self.steps) > MAX_STEPS:
            raise OptionError(f"{len(self.steps)} preprocessing steps are more than {MAX_STEPS}")
        for step in self.steps:
            if not isinstance(step, Step):
                raise OptionError(f"{shortened(step)} is not a preprocessing step")
        if self.steps.count(Permute()) > 1:
            raise OptionError("Permute may appear only once among the preprocessing steps")
        bounds: Bounds = None
        for step in self.steps:
            bounds = step.bound(bounds)
            if bounds and bounds[0][0] * bounds[0][1] > MAX_TENSOR_PIXELS:
                raise OptionError(f"{step} makes tensors of over {MAX_TENSOR_PIXELS:,} pixels")
        with np.errstate(all="ignore"):
            if not np.isfinite(level_table(self.steps)).all():
                raise OptionError("The NormalizeImage steps overflow float32")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.steps,)

    @functools.cached_property
    def channels_first(self) -> bool:
        """Whether tensors are CHW rather than HWC."""
        return Permute() in self.steps

    @functools.cached_property
    def plan(self) -> ImagePlan | None:
        """The steps as one record, or None if a single kernel can't run them."""
        return fuse(self.steps, self._geometry)

    def geometry(self, height: int, width: int) -> Geometry:
        """Where an image of this size lands, and its ``im_shape`` and ``scale_factor``."""
        return self._geometry(height, width)

    def canvas_range(self) -> tuple[Size, Size, Size] | None:
        """The smallest, usual and largest tensor size over all images; None if unbounded."""
        bounds: Bounds = None
        for step in self.steps:
            bounds = step.bound(bounds)
        if bounds is None:
            return None
        smallest, largest = bounds
        try:
            return smallest, self.geometry(*_USUAL_IMAGE).canvas, largest
        except InputError:  # These steps are meant for smaller images.
            return smallest, largest, largest

    def reference(self, image: np.ndarray) -> np.ndarray:
        """The float32 tensor, with no batch axis, made one plain step at a time."""
        self._check(image)
        pixels = np.ascontiguousarray(image[..., ::-1])
        for step in self.steps:
            try:
                pixels = step.apply(pixels)
            except cv2.error as error:
                raise InputError(f"{step} cannot take a {image.shape} image: {error}") from error
        if self.channels_first:
            pixels = pixels.transpose(2, 0, 1)
        return np.ascontiguousarray(pixels, np.float32)

    def run(self, image: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """The same tensor as ``reference``, faster. ``out`` may be a view with any strides."""
        geometry = self._check(image)
        shape = (3, *geometry.canvas) if self.channels_first else (*geometry.canvas, 3)
        if out is None:
            out = np.empty(shape, np.float32)
        elif out.shape != shape or not out.flags.writeable:
            raise InputError(f"out must be a writable array of shape {shape}, not {out.shape}")
        if self._kernel is None or out.dtype != np.float32:
            out[...] = self.reference(image) if self._kernel is None else self.run(image)
        else:
            self._kernel.run(image, geometry, out)
        return out

    def to_json(self) -> list[dict[str, Any]]:
        """The steps as data that ``json.dumps`` takes."""
        return json.loads(json.dumps([{"type": type(s).__name__, **vars(s)} for s in self.steps]))

    @classmethod
    def from_json(cls, data: Any) -> Preprocessing:
        """The inverse of ``to_json``. Raises OptionError for anything that it would not write."""
        if not isinstance(data, list | tuple):
            raise OptionError(f"Preprocessing must be a list of steps, not {shortened(data)}")
        return cls(tuple(_read_step(entry) for entry in data))

    @functools.cached_property
    def _geometry(self) -> Callable[[int, int], Geometry]:
        return functools.lru_cache(maxsize=256)(functools.partial(_place, self.steps))

    @functools.cached_property
    def _kernel(self) -> HostKernel | None:
        return HostKernel(self.plan, level_table(self.steps)) if self.plan else None

    def _check(self, image: np.ndarray) -> Geometry:
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3:
            raise InputError(f"Expected a uint8 [H, W, 3] image, not {image.dtype} {image.shape}")
        return self._geometry(*image.shape[:2])


def _place(steps: tuple[Step, ...], height: int, width: int) -> Geometry:
    if height < 1 or width < 1:
        raise InputError(f"The image is empty: its size is {height} x {width}")
    geometry = stretched((height, width), (height, width))
    for step in steps:
        geometry = step.place(geometry)
        if geometry.canvas[0] * geometry.canvas[1] > MAX_TENSOR_PIXELS:
            raise InputError(
                f"A {height} x {width} image is {geometry.canvas} after {step}, which is over "
                f"{MAX_TENSOR_PIXELS:,} pixels. Use a smaller image or target size."
            )
    return geometry


def _read_step(entry: Any) -> Step:
    if not isinstance(entry, Mapping) or not isinstance(entry.get("type"), str):
        raise OptionError(f"A preprocessing step needs a type, and {shortened(entry)} has none")
    given = dict(entry)
    name = given.pop("type")
    if name not in STEPS:
        raise OptionError(f"Unknown preprocessing step {name!r}. Known: {', '.join(STEPS)}")
    kind: Any = STEPS[name]
    fields = {field.name: field for field in dataclasses.fields(kind)}
    for key in given:
        if key not in fields:
            raise OptionError(
                f"{name} has no setting {key!r}. It has: {', '.join(fields) or 'none'}"
            )
    for key, field in fields.items():
        if key not in given and field.default is dataclasses.MISSING:
            raise OptionError(f"{name} needs a value for {key}")
    try:
        return kind(**given)
    except OptionError as error:
        raise OptionError(f"{name}: {error}") from None
