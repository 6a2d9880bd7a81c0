"""From one person's heat maps to the joints in the image."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from deployrt.backends.base import Binding
from deployrt.cuda.driver import Driver
from deployrt.formats.store import ModelStore
from deployrt.ops.heatmaps.cpu import find_joints
from deployrt.ops.heatmaps.cuda import DeviceJoints
from deployrt.ops.image import values
from deployrt.ops.image.plan import Size
from deployrt.ops.nms.candidates import nan_scores_error
from deployrt.results.keypoints import KeyPointDetectionResult
from deployrt.vision.pipeline.decoder import Decoder, DeviceDecoder
from deployrt.vision.pipeline.picture import Picture


@dataclass(frozen=True)
class JointSettings:
    use_dark: bool = True

    def __post_init__(self) -> None:
        vars(self).update(use_dark=values.flag("use_dark", self.use_dark))


@dataclass(frozen=True)
class HeatmapDecoder(Decoder[JointSettings, KeyPointDetectionResult]):
    """Reads one output, [N, joints, H, W], of an image that ``TopDownAffine`` prepared."""

    outputs: tuple[str, ...]

    title: ClassVar[str] = "keypoints"
    fused_work: ClassVar[str] = "preprocessing and keypoints"

    def decode(
        self, outputs: Sequence[np.ndarray], index: int, picture: Picture, settings: JointSettings
    ) -> KeyPointDetectionResult:
        heatmaps = outputs[0][index]
        return _in_image(find_joints(heatmaps, settings.use_dark), heatmaps.shape[1:], picture.size)

    def describe(self, settings: JointSettings) -> dict[str, Any]:
        return {"method": "peaks of heat maps", **self.keywords(settings)}

    def on_device(
        self, driver: Driver, store: ModelStore, binding: Binding, settings: JointSettings
    ) -> DeviceDecoder[JointSettings, KeyPointDetectionResult]:
        (name,) = self.outputs
        shape, dtype = binding.shapes[name], np.dtype(binding.dtypes[name])
        if dtype.name not in ("float32", "float16"):
            return super().on_device(driver, store, binding, settings)
        kernel = DeviceJoints(
            driver, store.cache, binding.stream, binding.pointers[name], shape, dtype
        )
        return _OnDevice(kernel, (shape[2], shape[3]))


class _OnDevice:
    block_size = DeviceJoints.block_size

    def __init__(self, kernel: DeviceJoints, cells: Size) -> None:
        self._kernel, self._cells = kernel, cells

    def pack(self, address: int, settings: JointSettings, pictures: Sequence[Picture]) -> bytes:
        return self._kernel.pack(settings.use_dark)

    def enqueue(self, address: int) -> None:
        self._kernel.enqueue(address)

    def collect(
        self, pictures: Sequence[Picture], settings: JointSettings
    ) -> list[KeyPointDetectionResult]:
        found = zip(self._kernel.collect(), pictures, strict=False)
        return [_in_image(joints, self._cells, picture.size) for joints, picture in found]

    def close(self) -> None:
        self._kernel.close()


def _in_image(joints: np.ndarray, cells: Size, size: Size) -> KeyPointDetectionResult:
    if math.isnan(joints.sum()):
        raise nan_scores_error()
    scale, shift = _placement(cells, size)
    return KeyPointDetectionResult.from_arrays((joints * scale + shift).astype(np.float32)[None])


@lru_cache(maxsize=64)
def _placement(cells: Size, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """PaddleDetection rounds the image's centre on the way back, though not on the way in."""
    zoom = size[1] / cells[1]
    top, left = (
        round(side / 2) - count / 2 * zoom for side, count in zip(size, cells, strict=True)
    )
    return np.array([zoom, zoom, 1]), np.array([left, top, 0])
