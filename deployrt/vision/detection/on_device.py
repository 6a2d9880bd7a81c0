"""NMS, and then any masks, keypoints or rotated boxes, without leaving the GPU."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

import numpy as np

from deployrt.backends.base import Binding
from deployrt.cuda.driver import Driver
from deployrt.formats.store import ModelStore
from deployrt.ops.instances.cuda import DeviceInstances
from deployrt.ops.instances.masks import axes_of
from deployrt.ops.nms.candidates import Rows
from deployrt.ops.nms.cuda import DeviceNms, Extras
from deployrt.ops.nms.settings import NmsSettings
from deployrt.results.detection import DetectionResult
from deployrt.vision.pipeline.picture import Picture

if TYPE_CHECKING:
    from deployrt.vision.detection.decoder import BoxDecoder
    from deployrt.vision.detection.instances import InstanceDecoder


class DeviceBoxDecoder:
    def __init__(self, decoder: BoxDecoder, nms: DeviceNms) -> None:
        self._decoder, self._nms, self.block_size = decoder, nms, nms.block_size

    def pack(self, address: int, settings: NmsSettings, pictures: Sequence[Picture]) -> bytes:
        return self._nms.pack(address, settings, [self._decoder.mapping(one) for one in pictures])

    def enqueue(self, address: int) -> None:
        self._nms.enqueue(address)

    def collect(self, pictures: Sequence[Picture], settings: NmsSettings) -> list[DetectionResult]:
        return [DetectionResult.from_arrays(*rows) for rows in self._nms.collect(len(pictures))]

    def close(self) -> None:
        self._nms.close()


class DeviceInstanceDecoder:
    """Final rows pass through the NMS kernels as one class that nothing suppresses."""

    def __init__(
        self,
        decoder: InstanceDecoder,
        driver: Driver,
        store: ModelStore,
        binding: Binding,
        settings: NmsSettings,
    ) -> None:
        self._decoder, self._is_final, work = decoder, decoder.is_final, decoder.work(binding)
        self._cells = binding.shapes[decoder.outputs[-1]][2:] if work.planes else ()
        names = decoder.outputs[:-1] if work.planes else decoder.outputs
        heads = [(binding.pointers[name], binding.shapes[name]) for name in names]
        extras = Extras(decoder.extras, "angle" if work.kernel == "rotated_corners" else "")
        if self._is_final:
            extras = Extras(decoder.extras + 1, "label")
        layout, dtype = decoder.candidates or "boxes_then_scores", decoder.dtypes(store.info)[0]
        on = driver, store.cache, binding.stream
        with ExitStack() as owned:
            nms = DeviceNms(*on, layout, heads, np.dtype(dtype), self._applied(settings), extras)
            self._nms = owned.enter_context(closing(nms))
            instances = DeviceInstances(*on, nms.kept, np.dtype(dtype), work)
            self._instances = owned.enter_context(closing(instances))
            self.close = owned.pop_all().close
        self.block_size = nms.block_size + instances.block_size

    def _applied(self, settings: NmsSettings) -> NmsSettings:
        if not self._is_final:
            return settings
        return NmsSettings("none", max(settings.score_threshold, 0), keep_top_k=-1)

    def pack(self, address: int, settings: NmsSettings, pictures: Sequence[Picture]) -> bytes:
        mappings, cells = [self._decoder.mapping(one) for one in pictures], self._cells
        axes = [axes_of(cells, one.geometry, one.size) if cells else () for one in pictures]
        block = self._nms.pack(address, self._applied(settings), mappings)
        return block + self._instances.pack(address + len(block), mappings, axes)

    def enqueue(self, address: int) -> None:
        self._nms.enqueue(address)
        self._instances.enqueue(address + self._nms.block_size)

    def collect(self, pictures: Sequence[Picture], settings: NmsSettings) -> list[DetectionResult]:
        kept = self._nms.collect(len(pictures))
        if self._nms.ran_again:
            self._instances.run_again()
        results = []
        for image, rows in enumerate(kept):
            values, any_empty = self._instances.collect(image, len(rows[1]))
            labelled = self._labelled(rows) if self._is_final else rows
            results.append(self._decoder.finish(labelled, values, any_empty, pictures[image]))
        return results

    def _labelled(self, rows: Rows) -> Rows:
        boxes, scores, labels = rows
        return boxes, scores, self._decoder.class_ids(labels.view(np.float32))
