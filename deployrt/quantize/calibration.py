"""What the layers read on real images, summed up so that memory does not grow with the images."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import onnx_ir as ir

from deployrt.errors import ModelError
from deployrt.graph.editing import attribute, sizes
from deployrt.quantize.network import FloatNetwork
from deployrt.vision.pipeline.picture import Picture

LEVELS = 127
_VALUES, _PATCHES = 2048, 10_000  # Of a channel and of a layer, from all the images together.
_LARGEST_BLOCK = 576  # Of a layer's inputs, whose products with each other are kept.
_WIDEST_RATIO = 64  # A channel that calibration saw nearly silent may not be so later.
_UNCLIPPED_IMAGES = 0.9  # A rare image must not coarsen the steps for all the others.


@dataclass
class Activation:
    """A tensor that layers read."""

    peaks: list[np.ndarray] = field(default_factory=list)  # Of each channel, in each image.
    values: list[np.ndarray] = field(default_factory=list)

    def add(self, image: np.ndarray, count: int, rng: np.random.Generator) -> None:
        rows = image.reshape(len(image), -1)
        self.peaks.append(np.maximum(rows.max(1), -rows.min(1)))
        self.values.append(rows[:, rng.integers(rows.shape[1], size=count)])

    @cached_property
    def gains(self) -> np.ndarray:
        """A factor for each channel. One step serves them all, so it lifts the weak ones halfway
        to the strongest. The weights take the other half of the strain."""
        peaks = np.max(self.peaks, 0) + np.float32(1e-20)
        gains: np.ndarray = np.sqrt(np.minimum(peaks.max() / peaks, _WIDEST_RATIO))
        return gains if gains.max() > 1.25 else np.ones_like(gains)

    @cached_property
    def step(self) -> np.float32:
        reach = np.quantile((np.array(self.peaks) * self.gains).max(1), _UNCLIPPED_IMAGES)
        return np.float32(max(reach, 1e-6) / LEVELS)

    @cached_property
    def drift(self) -> np.ndarray:
        """The mean that rounding adds to each channel, after its gain."""
        real = np.concatenate(self.values, 1) * self.gains[:, None]
        rounded = np.clip(np.rint(real / self.step), -LEVELS - 1, LEVELS) * self.step
        drift: np.ndarray = (rounded - real).mean(1)
        return drift


class Patches:
    """The mean and the products of a convolution's inputs, as [groups, blocks, block, ...]."""

    def __init__(self, node: ir.Node, reads: Activation) -> None:
        _, channels, *self._kernel = sizes(node.inputs[1]) or ()
        self._dilations = attribute(node, "dilations", (1, 1))
        width = channels * math.prod(self._kernel)
        block = max(size for size in range(1, _LARGEST_BLOCK + 1) if width % size == 0)
        self.reads, self.shape = reads, (attribute(node, "group", 1), width // block, block)
        self.count = 0
        self.sums = np.zeros(self.shape, np.float32)
        self.products = np.zeros((*self.shape, block), np.float32)

    def add(self, image: np.ndarray, count: int, rng: np.random.Generator) -> None:
        rows, columns = (
            (np.arange(kernel) - kernel // 2)[:, None] * dilation + rng.integers(side, size=count)
            for kernel, dilation, side in zip(
                self._kernel, self._dilations, image.shape[1:], strict=True
            )
        )
        rows, columns, (_, height, width) = rows[:, None], columns[None], image.shape
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        places = (rows * width + columns) * inside
        patches = (image.reshape(len(image), -1).take(places, 1) * inside).reshape(*self.shape, -1)
        self.count += count
        self.sums += patches.sum(-1)
        self.products += patches @ patches.swapaxes(-1, -2)


def calibrate(network: FloatNetwork, pictures: Iterable[Picture], count: int) -> dict[str, Patches]:
    """By layer, from ``count`` pictures. The same pictures give the same figures."""
    model, layers = network.copy()
    tapped: dict[Any, Activation] = {node.inputs[0]: Activation() for node in layers.values()}
    patches = {name: Patches(node, tapped[node.inputs[0]]) for name, node in layers.items()}
    reads: dict[str, Any] = {name: node.inputs[0] for name, node in layers.items()}
    model.graph.outputs.clear()
    model.graph.outputs.extend(node.outputs[0] for node in list(layers.values())[:1])
    model.graph.outputs.extend(
        value for value in tapped if not value.is_graph_input() and not value.is_graph_output()
    )
    names = [str(value.name) for value in model.graph.outputs]
    session, rng = network.open(model), np.random.default_rng(0)
    for picture in pictures:
        tensors = network.feeds(picture)
        tensors |= zip(names, session.run(names, tensors), strict=True)
        for value, activation in tapped.items():
            activation.add(tensors[value.name][0], math.ceil(_VALUES / count), rng)
            if not np.isfinite(activation.peaks[-1]).all():
                raise ModelError(
                    f"{network.spec.store.source.name} computes NaN or infinity in {value.name!r}"
                )
        for name, value in reads.items():
            patches[name].add(tensors[value.name][0], math.ceil(_PATCHES / count), rng)
    return patches
