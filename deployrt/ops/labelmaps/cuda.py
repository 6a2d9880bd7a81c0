"""Driving the kernel of label_maps.cu."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from deployrt.cache import Cache
from deployrt.cuda.driver import Driver, PinnedMemory, Stream
from deployrt.cuda.kernels import load_kernels
from deployrt.ops.labelmaps.cpu import Maps, label_maps
from deployrt.ops.labelmaps.window import AXIS, Window

SOURCE = Path(__file__).with_name("label_maps.cu")
DTYPES = ("float32", "float16", "uint8", "bool", "int32", "int64")
_JOB = struct.Struct("3Q 2i")  # After its window.
_LINE = 256  # Each map starts on one. The first holds the flag for trouble.
_BLOCKS = 2048  # Of a batch. They fill the largest GPU twice.


class DeviceLabelMaps:
    """Labels one batch of the network's output, which is [N, h, w] or [N, planes, h, w]."""

    def __init__(
        self,
        driver: Driver,
        cache: Cache,
        stream: Stream,
        pointer: int,
        shape: Sequence[int],
        dtype: np.dtype,
    ) -> None:
        self._driver, self._stream = driver, stream
        self._pointer, self._shape, self._dtype = pointer, tuple(shape), dtype
        label_bytes = 0 if dtype.kind == "f" else dtype.itemsize
        variant = {"HALF": dtype == np.float16, "LABEL_BYTES": label_bytes}
        self._kernel = load_kernels(driver, cache, SOURCE, **variant)["label_maps"]
        self._pinned: PinnedMemory | None = None
        self._places: list[tuple[Window, int, int]] = []  # With the offsets of labels and scores.
        self._softmax = False
        self.block_size = shape[0] * (2 * AXIS.size + _JOB.size)

    def pack(self, windows: Sequence[Window], with_scores: bool, softmax: bool) -> bytes:
        """The kernel's settings. No earlier batch may still be running."""
        self._places, end = [], _LINE
        for window in windows:
            room = -(-math.prod(window.size) // _LINE) * _LINE
            self._places.append((window, end, end + room if with_scores else 0))
            end += room * (5 if with_scores else 1)
        base, planes = self._reserve(end), math.prod(self._shape[1:-2])
        self._softmax = softmax and with_scores
        return b"".join(
            window.pack()
            + _JOB.pack(base + labels, scores and base + scores, base, planes, self._softmax)
            for window, labels, scores in self._places
        )

    def _reserve(self, size: int) -> int:
        if self._pinned is None or len(self._pinned.array) < size:
            self.close()
            self._pinned = self._driver.allocate_pinned(size + size // 4)
            self._pinned.array[:_LINE] = 0
        return self._pinned.pointer

    def enqueue(self, address: int) -> None:
        grid = (-(-_BLOCKS // self._shape[0]), self._shape[0], 1)
        self._stream.launch(self._kernel, grid, (256, 1, 1), (address, self._pointer))

    def collect(self, count: int) -> list[Maps]:
        """Wait for the maps of the first images."""
        assert self._pinned is not None
        self._stream.synchronize()
        memory = self._pinned.array
        if memory[0]:
            memory[0] = 0
            return self._on_host(count)
        return [
            Maps(
                np.ndarray(window.size, np.uint8, memory.data, labels).copy(),
                np.ndarray(window.size, np.float32, memory.data, scores).copy() if scores else None,
            )
            for window, labels, scores in self._places[:count]
        ]

    def _on_host(self, count: int) -> list[Maps]:
        """The host has wider labels, and the words for what is wrong."""
        outputs = np.empty((count, *self._shape[1:]), self._dtype)
        self._stream.download(outputs, self._pointer)
        self._stream.synchronize()
        return [
            label_maps(output, window, bool(scores), self._softmax)
            for output, (window, _, scores) in zip(outputs, self._places, strict=False)
        ]

    def close(self) -> None:
        if self._pinned is not None:
            self._pinned.close()
            self._pinned = None
