"""Driving the kernel of best_class.cu."""

from __future__ import annotations

import struct
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from deployrt.cache import Cache
from deployrt.cuda.driver import Driver, Stream
from deployrt.cuda.kernels import load_kernels

SOURCE = Path(__file__).with_name("best_class.cu")
_THREADS = 128


class DeviceBestClass:
    """For scores of [N, T, C] in device memory. The caller uploads ``block``."""

    def __init__(
        self,
        driver: Driver,
        cache: Cache,
        stream: Stream,
        scores: int,
        shape: tuple[int, ...],
        dtype: np.dtype,
    ) -> None:
        batch, steps, classes = shape
        self.block = struct.pack("<i12x", classes)
        self._stream, self._scores, self._grid = stream, scores, (batch * steps, 1, 1)
        self._kernel = load_kernels(driver, cache, SOURCE, HALF=dtype == np.float16)["best_class"]
        size = batch * steps * 8
        with ExitStack() as owned:
            self._best = owned.enter_context(closing(driver.allocate(size))).pointer
            pinned = owned.enter_context(closing(driver.allocate_pinned(size)))
            self._host = pinned.array[:size].view(np.float32).reshape(batch, steps, 2)
            self._owned = owned.pop_all()

    def enqueue(self, block: int) -> None:
        pointers = self._scores, self._best, block
        self._stream.launch(self._kernel, self._grid, (_THREADS, 1, 1), pointers)
        self._stream.download(self._host, self._best)

    def collect(self) -> tuple[np.ndarray, np.ndarray]:
        """The classes and their scores, each [N, T]."""
        self._stream.synchronize()
        return self._host[..., 0].astype(np.intp), self._host[..., 1].copy()

    def close(self) -> None:
        self._owned.close()
