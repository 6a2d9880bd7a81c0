"""Video frames as their decoder leaves them, and converting their colours on the GPU."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deployrt.cache import Cache
from deployrt.cuda.arrays import DEFAULT_STREAM
from deployrt.cuda.driver import Driver, Stream
from deployrt.cuda.kernels import load_kernels

SOURCE = Path(__file__).with_name("yuv.cu")
_CONVERSION = struct.Struct("<4Q 11i 4x")
_BITS = 13  # Of each factor, after the point.


class Colours(NamedTuple):
    """How levels become colours."""

    black: int
    gain: int
    blue_in_blue: int
    blue_in_green: int
    red_in_green: int
    red_in_red: int

    @classmethod
    def of(cls, red: float, blue: float, is_full_range: bool) -> Colours:
        """``red`` and ``blue`` are their shares of the brightness, which each standard states."""
        luma, chroma = (1, 2) if is_full_range else (255 / 219, 2 * 255 / 224)
        in_blue, in_red, green = chroma * (1 - blue), chroma * (1 - red), 1 - red - blue
        factors = luma, in_blue, -in_blue * blue / green, -in_red * red / green, in_red
        return cls(0 if is_full_range else 16, *(round(one * 2**_BITS) for one in factors))

    def to_bgr(self, luma: np.ndarray, blue: np.ndarray, red: np.ndarray) -> np.ndarray:
        """What the kernel gives."""
        blue, red = (one.astype(int).repeat(2, 0).repeat(2, 1) - 128 for one in (blue, red))
        green = (blue * self.blue_in_green >> _BITS) + (red * self.red_in_green >> _BITS)
        shifts = np.dstack(
            [blue * self.blue_in_blue >> _BITS, green, red * self.red_in_red >> _BITS]
        )
        level = (luma.astype(int) - self.black) * self.gain >> _BITS
        return (level[..., None] + shifts).clip(0, 255).astype(np.uint8)


class Yuv(NamedTuple):
    """8-bit 4:2:0 pixels with even sides: half the bytes of BGR."""

    shape: tuple[int, int, int]  # As BGR.
    strides: tuple[int, int, int]  # Of luma rows, chroma rows and chroma samples.
    colours: Colours
    addresses: tuple[int, ...]  # Of luma, blue and red, if they are on the GPU.
    planes: tuple[np.ndarray, ...]  # Or else their bytes on the host.
    owner: object  # Keeps the memory alive.

    def staged_at(self, start: int) -> list[int]:
        """Where each of the host's planes begins and the last ends, one after the other."""
        return list(accumulate(map(len, self.planes), initial=start))


class DeviceYuv:
    """Converts a batch's frames into a buffer of its own, which is made when the first comes."""

    def __init__(self, driver: Driver, cache: Cache, stream: Stream, batch: int) -> None:
        self._driver, self._cache, self._stream = driver, cache, stream
        self.block_size = _CONVERSION.size * batch
        self._owned, self._address, self._size = ExitStack(), 0, 0
        self._grid, self._on_gpu = (0, 0, 0), 0

    def pack(self, frames: Sequence[tuple[Yuv, int]]) -> tuple[bytes, list[int]]:
        """For frames and the addresses where they are staged: the block, and where each will be."""
        starts = list(accumulate((math.prod(one.shape) for one, _ in frames), initial=0))
        if starts[-1] > self._size:
            self._kernel = load_kernels(self._driver, self._cache, SOURCE, HALF=0)["yuv_to_bgr"]
            size = starts[-1] * (self.block_size // _CONVERSION.size) // len(frames)
            self.close()
            self._address = self._owned.enter_context(closing(self._driver.allocate(size))).pointer
            self._size = size
        targets = [self._address + start for start in starts[:-1]]
        height, width = (max(one.shape[axis] for one, _ in frames) for axis in (0, 1))
        self._grid = (-(-width // 64), -(-height // 16), len(frames))
        self._on_gpu = next((one.addresses[0] for one, _ in frames if one.addresses), 0)
        block = b""
        for (one, staged), target in zip(frames, targets, strict=True):
            planes = one.addresses or one.staged_at(staged)[:3]
            block += _CONVERSION.pack(*planes, target, *one.shape[:2], *one.strides, *one.colours)
        return block, targets

    def enqueue(self, address: int) -> None:
        if self._on_gpu:  # FFmpeg writes all such frames on the default stream.
            self._driver.wait_for_producer(self._on_gpu, DEFAULT_STREAM)
        self._stream.launch(self._kernel, self._grid, (32, 8, 1), (address,))

    def close(self) -> None:
        self._size = 0
        self._owned.close()
