"""Driving the kernel of preprocess.cu."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deployrt.cache import Cache
from deployrt.cuda.driver import Driver, Stream
from deployrt.cuda.kernels import load_kernels
from deployrt.ops.image.plan import Geometry, ImagePlan, Size

SOURCE = Path(__file__).with_name("preprocess.cu")
_COPY, _NEAREST, _LINEAR, _CUBIC = range(4)
_OPENCV, _FLOATS, _WARP, _PILLOW = range(4)
# Images for any other interpolation are resized on the host, and the kernel does the rest.
INTERPOLATIONS = {
    "nearest": (_OPENCV, _NEAREST),
    "linear": (_OPENCV, _LINEAR),
    "cubic": (_OPENCV, _CUBIC),
    "part_linear": (_OPENCV, _LINEAR),
    "warp": (_WARP, _LINEAR),
    "pillow_linear": (_PILLOW, _LINEAR),
    "pillow_cubic": (_PILLOW, _CUBIC),
}
_PLAN = struct.Struct("<12f 4i")
_FRAME = struct.Struct("<Q 3q 4d 8i 4f 2i")


class Frame(NamedTuple):
    """BGR pixels in device memory, and where they go."""

    pointer: int
    size: Size
    strides: tuple[int, ...]  # Of rows, pixels and channels.
    geometry: Geometry


class DevicePreprocess:
    """Fills one batch of network inputs. Its settings are a block of device memory that the
    caller uploads, so one recorded launch serves every image size."""

    def __init__(
        self,
        driver: Driver,
        cache: Cache,
        stream: Stream,
        plan: ImagePlan,
        batch: int,
        canvas: Size,
        dtype: np.dtype,
    ) -> None:
        self._stream, self._takes_part = stream, plan.interpolation == "part_linear"
        sampler, self._interpolation = INTERPOLATIONS.get(plan.interpolation, (_OPENCV, _COPY))
        variant = {"HALF": dtype == np.float16, "SAMPLER": _FLOATS if plan.in_floats else sampler}
        self._kernel = load_kernels(driver, cache, SOURCE, **variant)["preprocess"]
        self._grid = (-(-canvas[1] // 32), -(-canvas[0] // 8), batch)
        numbers = (*plan.scale, *plan.offset, *plan.pad_fill, *plan.stride_fill)
        self._packed_plan = _PLAN.pack(*numbers, *canvas, plan.to_rgb, plan.channels_first)
        self.block_size = _PLAN.size + _FRAME.size * batch

    def pack(self, frames: Sequence[Frame]) -> bytes:
        return self._packed_plan + b"".join(map(self._pack_frame, frames))

    def _pack_frame(self, frame: Frame) -> bytes:
        if self._takes_part:
            frame = _part_of(frame)
        place = frame.geometry
        resized_already = frame.size == place.resized  # OpenCV copies such an image too.
        return _FRAME.pack(
            frame.pointer,
            *frame.strides,
            *place.step,
            *place.origin,
            *frame.size,
            *place.resized,
            *place.offset,
            *place.padded,
            *place.im_shape,
            *place.scale_factor,
            _COPY if resized_already else self._interpolation,
            0,
        )

    def enqueue(self, address: int, tensor: int, im_shape: int = 0, scale_factor: int = 0) -> None:
        pointers = (address, address + _PLAN.size, tensor, im_shape, scale_factor)
        self._stream.launch(self._kernel, self._grid, (32, 8, 1), pointers)


def _part_of(frame: Frame) -> Frame:
    """The part of the image that is resized, as an image of its own."""
    (top, left), place = map(int, frame.geometry.origin), frame.geometry
    height, width = (
        round(side * step) for side, step in zip(place.resized, place.step, strict=True)
    )
    corner = frame.pointer + top * frame.strides[0] + left * frame.strides[1]
    return frame._replace(pointer=corner, size=(height, width))
