"""Driving the kernel of joints.cu."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from deployrt.cache import Cache
from deployrt.cuda.driver import Driver, Stream
from deployrt.cuda.kernels import load_kernels

SOURCE = Path(__file__).with_name("joints.cu")
_SETTINGS = struct.Struct("4i")


class DeviceJoints:
    """Finds the joints of one batch of heat maps, [N, J, H, W]."""

    block_size = _SETTINGS.size

    def __init__(
        self,
        driver: Driver,
        cache: Cache,
        stream: Stream,
        pointer: int,
        shape: Sequence[int],
        dtype: np.dtype,
    ) -> None:
        self._stream, self._pointer, self._cells = stream, pointer, shape[2:]
        self._kernel = load_kernels(driver, cache, SOURCE, HALF=dtype == np.float16)["find_joints"]
        self._grid = (shape[0] * shape[1], 1, 1)
        self._pinned = driver.allocate_pinned(12 * self._grid[0])
        self._joints = np.ndarray((*shape[:2], 3), np.float32, self._pinned.array.data)

    def pack(self, dark: bool) -> bytes:
        return _SETTINGS.pack(*self._cells, dark, 0)

    def enqueue(self, address: int) -> None:
        pointers = (address, self._pointer, self._pinned.pointer)
        self._stream.launch(self._kernel, self._grid, (256, 1, 1), pointers)

    def collect(self) -> np.ndarray:
        """Wait for [N, J, 3], as ``find_joints`` gives them. The next batch overwrites it."""
        self._stream.synchronize()
        return self._joints

    def close(self) -> None:
        self._pinned.close()
