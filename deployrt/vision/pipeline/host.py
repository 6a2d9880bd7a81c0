"""Preprocessing and decoding on the CPU, around any backend."""

from __future__ import annotations

import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from deployrt.cuda.arrays import is_on_gpu
from deployrt.errors import InputError
from deployrt.media.images import to_bgr
from deployrt.ops.native import library
from deployrt.results.base import R
from deployrt.runtime.network import Network
from deployrt.vision.pipeline.base import Pipeline, Stages
from deployrt.vision.pipeline.picture import Picture
from deployrt.vision.pipeline.spec import ModelSpec


class HostPipeline(Pipeline[R]):
    def __init__(self, spec: ModelSpec, network: Network) -> None:
        super().__init__(spec, network)
        language = "C++" if library() else "NumPy"
        self.description = f"preprocessing and {spec.decoder.title} on the CPU, in {language}"
        # Reused, since a new tensor costs more in page faults than filling it does.
        self._buffers: dict[str, np.ndarray] = {}
        network.guard.own(self._buffers.clear)

    def accept(self, image: Any) -> Picture:
        if is_on_gpu(image):
            raise InputError(
                f"The image is on the GPU, but this model does its {self.description}. "
                "Copy the image to the host first."
            )
        return self._picture(to_bgr(image))

    def run(self, batch: Sequence[Picture], settings: Hashable) -> list[R]:
        with self.network.guard:
            feeds = self.preprocess(self.filled(batch))
            start = time.perf_counter()
            outputs = self.network.run(feeds)
            if self.network_seconds is not None:
                self.network_seconds.append(time.perf_counter() - start)
            return self.postprocess(batch, outputs, settings)

    def filled(self, batch: Sequence[Picture]) -> Sequence[Picture]:
        """Repeat the last picture for a network with a fixed batch size."""
        return [*batch, *[batch[-1]] * (self.network.min_batch - len(batch))]

    def preprocess(self, batch: Sequence[Picture]) -> dict[str, np.ndarray]:
        image = self.inputs.image
        shape = self.inputs.shapes(len(batch), batch[0].geometry.canvas)[image.name]
        tensor = self._buffers.get(image.name)
        if tensor is None or tensor.shape != shape:
            tensor = self._buffers[image.name] = self.network.session.new_input(image, shape)
        for picture, out in zip(batch, tensor, strict=True):
            self.spec.preprocessing.run(picture.pixels, out)
        feeds = {image.name: tensor}
        for spec in self.inputs.sizes:
            feeds[spec.name] = np.array([getattr(p.geometry, spec.name) for p in batch], spec.dtype)
        return feeds

    def postprocess(
        self, batch: Sequence[Picture], outputs: dict[str, np.ndarray], settings: Hashable
    ) -> list[R]:
        decoder = self.spec.decoder
        arrays = [outputs[name] for name in decoder.outputs]
        return [decoder.decode(arrays, index, one, settings) for index, one in enumerate(batch)]

    @contextmanager
    def stages(self, batch: Sequence[Picture], settings: Hashable, repeat: int) -> Iterator[Stages]:
        batch = self.filled(batch)
        with self.network.guard:
            feeds = {name: array.copy("K") for name, array in self.preprocess(batch).items()}
            outputs = {name: array.copy() for name, array in self.network.run(feeds).items()}
            yield {
                "preprocess": lambda: self.preprocess(batch),
                "network": lambda: self.network.run(feeds),
                self.spec.decoder.stage: lambda: self.postprocess(batch[:1], outputs, settings),
            }
