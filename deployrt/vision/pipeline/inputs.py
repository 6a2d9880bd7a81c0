"""Matching a model's preprocessing to its network's inputs."""

from __future__ import annotations

import numpy as np

from deployrt.errors import ModelError
from deployrt.hub.sample import sample_photo
from deployrt.media.images import to_bgr
from deployrt.ops.image.plan import Size
from deployrt.tensors import Shape, ShapeRange, TensorSpec
from deployrt.vision.pipeline.spec import ModelSpec

SIZE_INPUTS = ("im_shape", "scale_factor")


class Inputs:
    def __init__(self, spec: ModelSpec) -> None:
        self._name, self._preprocessing = spec.store.source.name, spec.preprocessing
        specs = spec.store.info.inputs
        others = [one for one in specs if one.name not in SIZE_INPUTS]
        if len(others) != 1 or len(others[0].shape) != 4:
            found = ", ".join(f"{one.name} {list(one.shape)}" for one in specs)
            raise ModelError(
                f"{self._name} is not a model that deployrt can feed. It needs one image input, "
                f"and at most im_shape and scale_factor besides, but has {found}."
            )
        self.image: TensorSpec = others[0]
        self.sizes = tuple(one for one in specs if one.name in SIZE_INPUTS)

    def shapes(self, batch: int, canvas: Size) -> dict[str, Shape]:
        image = (batch, 3, *canvas) if self._preprocessing.channels_first else (batch, *canvas, 3)
        return {self.image.name: image, **{one.name: (batch, 2) for one in self.sizes}}

    def sample(self) -> dict[str, np.ndarray]:
        """The inputs for the bundled photo, on which backends are compared."""
        pixels = to_bgr(sample_photo())
        geometry = self._preprocessing.geometry(*pixels.shape[:2])
        tensor = np.empty(self.shapes(1, geometry.canvas)[self.image.name], self.image.dtype)
        self._preprocessing.run(pixels, tensor[0])
        sizes = {one.name: np.array([getattr(geometry, one.name)], one.dtype) for one in self.sizes}
        return {self.image.name: tensor, **sizes}

    def ranges(self, batch: int = 1) -> dict[str, ShapeRange]:
        """What the network will be fed, so that backends can specialise. Empty if unbounded.
        ``batch`` is the largest, for a network that takes only images and any number of them."""
        canvases = self._preprocessing.canvas_range()
        if canvases is None:
            return {}
        fixed = self.image.shape
        by_canvas = [self.shapes(max(fixed[0], 1), canvas) for canvas in canvases]
        made = ShapeRange(*(shapes[self.image.name] for shapes in by_canvas))
        low, usual, high = (
            tuple(size if known < 0 else known for known, size in zip(fixed, shape, strict=True))
            for shape in (made.min, made.opt, made.max)
        )
        if not made.holds(usual):
            raise ModelError(
                f"The preprocessing makes tensors of shape {made}, but the input "
                f"{self.image.name!r} of {self._name} takes {list(fixed)}. Is the configuration "
                "that of another model?"
            )
        if fixed[0] < 0 and not self.sizes:
            high = (batch, *high[1:])
        ranges = {name: ShapeRange.fixed(shape) for name, shape in by_canvas[0].items()}
        return {**ranges, self.image.name: ShapeRange(low, usual, high)}
