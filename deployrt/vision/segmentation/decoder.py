"""From a network's scores or labels to a label map of the image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from deployrt.backends.base import Binding
from deployrt.cuda.driver import Driver
from deployrt.formats.store import ModelStore
from deployrt.log import warn_once
from deployrt.ops.image import values
from deployrt.ops.image.plan import Size
from deployrt.ops.labelmaps.cpu import BYTE_CLASSES, label_maps
from deployrt.ops.labelmaps.cuda import DTYPES, DeviceLabelMaps
from deployrt.ops.labelmaps.window import window_of
from deployrt.results.segmentation import SegmentationResult
from deployrt.vision.pipeline.decoder import Decoder, DeviceDecoder
from deployrt.vision.pipeline.picture import Picture


@dataclass(frozen=True)
class MapSettings:
    store_score_map: bool = False
    apply_softmax: bool = False  # To the scores that are stored. It changes no label.

    def __post_init__(self) -> None:
        vars(self).update({name: values.flag(name, value) for name, value in vars(self).items()})


@dataclass(frozen=True)
class MapDecoder(Decoder[MapSettings, SegmentationResult]):
    """Reads one output that covers the whole input, at any resolution."""

    outputs: tuple[str, ...]
    gives: str  # "labels", "logits" or "probabilities".

    title: ClassVar[str] = "label maps"
    fused_work: ClassVar[str] = "preprocessing and label maps"

    def decode(
        self, outputs: Sequence[np.ndarray], index: int, picture: Picture, settings: MapSettings
    ) -> SegmentationResult:
        output = outputs[0][index]
        window = window_of(picture.size, picture.geometry, output.shape[-2:])
        return SegmentationResult.from_arrays(*label_maps(output, window, *self.scoring(settings)))

    def scoring(self, settings: MapSettings) -> tuple[bool, bool]:
        """Whether scores are kept, and whether they need a softmax."""
        if self.gives == "labels" and settings.store_score_map:
            warn_once("The network ends in an argmax, so there is no score map to store")
            return False, False
        return settings.store_score_map, settings.apply_softmax and self.gives == "logits"

    def describe(self, settings: MapSettings) -> dict[str, Any]:
        method = "resize the labels" if self.gives == "labels" else "resize, then the best class"
        return {"method": method, **self.keywords(settings)}

    def on_device(
        self, driver: Driver, store: ModelStore, binding: Binding, settings: MapSettings
    ) -> DeviceDecoder[MapSettings, SegmentationResult]:
        (name,) = self.outputs
        shape, dtype = binding.shapes[name], np.dtype(binding.dtypes[name])
        if dtype.name not in DTYPES or (dtype.kind == "f" and shape[1] > BYTE_CLASSES):
            return super().on_device(driver, store, binding, settings)
        kernel = DeviceLabelMaps(
            driver, store.cache, binding.stream, binding.pointers[name], shape, dtype
        )
        return _OnDevice(self, kernel, (shape[-2], shape[-1]))


class _OnDevice:
    def __init__(self, decoder: MapDecoder, kernel: DeviceLabelMaps, cells: Size) -> None:
        self._decoder, self._kernel, self._cells = decoder, kernel, cells
        self.block_size = kernel.block_size

    def pack(self, address: int, settings: MapSettings, pictures: Sequence[Picture]) -> bytes:
        windows = [window_of(one.size, one.geometry, self._cells) for one in pictures]
        return self._kernel.pack(windows, *self._decoder.scoring(settings))

    def enqueue(self, address: int) -> None:
        self._kernel.enqueue(address)

    def collect(
        self, pictures: Sequence[Picture], settings: MapSettings
    ) -> list[SegmentationResult]:
        found = self._kernel.collect(len(pictures))
        return [SegmentationResult.from_arrays(*maps) for maps in found]

    def close(self) -> None:
        self._kernel.close()
