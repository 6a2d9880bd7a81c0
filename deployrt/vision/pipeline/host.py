"""Preprocessing and NMS on the CPU, around any backend."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from deployrt.cuda.arrays import is_on_gpu
from deployrt.errors import InputError
from deployrt.media.images import to_bgr
from deployrt.ops.native import library
from deployrt.ops.nms.candidates import Rows
from deployrt.ops.nms.settings import NmsSettings
from deployrt.runtime.network import Network
from deployrt.vision.detection.decoder import decode
from deployrt.vision.pipeline.base import Picture, Pipeline, box_mapping
from deployrt.vision.pipeline.spec import ModelSpec


class HostPipeline(Pipeline):
    def __init__(self, spec: ModelSpec, network: Network) -> None:
        super().__init__(spec, network)
        self.description = f"preprocessing and NMS on the CPU, in {'C++' if library() else 'NumPy'}"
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

    def run(self, batch: Sequence[Picture], nms: NmsSettings) -> list[Rows]:
        with self.network.guard:
            feeds = self.preprocess(self.filled(batch))
            start = time.perf_counter()
            outputs = self.network.run(feeds)
            if self.network_seconds is not None:
                self.network_seconds.append(time.perf_counter() - start)
            return self.postprocess(batch, outputs, nms)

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
        self, batch: Sequence[Picture], outputs: dict[str, np.ndarray], nms: NmsSettings
    ) -> list[Rows]:
        head = self.spec.decoder
        arrays = [outputs[name] for name in head.outputs]
        results = []
        for index, picture in enumerate(batch):
            boxes, scores, labels = decode(head, arrays, index, picture.geometry.canvas, nms)
            results.append((box_mapping(head, picture).apply(boxes), scores, labels))
        return results
