"""Driving the kernels of instances.cu."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from deployrt.cache import Cache
from deployrt.cuda.driver import Driver, Stream
from deployrt.cuda.kernels import load_kernels
from deployrt.ops.instances.masks import Axis
from deployrt.ops.nms.cuda import KeptOnDevice
from deployrt.ops.nms.mapping import BoxMapping

SOURCE = Path(__file__).with_name("instances.cu")
MOST_PLANES = 256  # Of prototypes.
_JOB = struct.Struct("<8Q 6i")
_PLACE = struct.Struct("<4f 12i")
_THREADS = 256
_NO_AXIS = Axis(0, 0, 0, 0, 0)
# Blocks for each image: across a mask, and across the rows. Then the words that it starts with.
_LAUNCHES = {
    "keypoints": (8, 1, 1 << 14),
    "rotated_corners": (4, 1, 1 << 12),
    "masks": (64, 16, 1 << 17),
}


class Work(NamedTuple):
    kernel: Literal["keypoints", "rotated_corners", "masks"]
    parts: int = 0  # How many points or planes there are.
    size: int = 0  # The values of a point.
    planes: int = 0  # Their device address.


class DeviceInstances:
    """Runs behind ``DeviceNms``, on the rows that it keeps. Masks are mixed from the planes if the
    anchors have extra values. Otherwise each anchor has its own plane."""

    def __init__(
        self,
        driver: Driver,
        cache: Cache,
        stream: Stream,
        kept: KeptOnDevice,
        dtype: np.dtype,
        work: Work,
    ) -> None:
        self._driver, self._stream, self._kept, self._work = driver, stream, kept, work
        kernels = load_kernels(driver, cache, SOURCE, HALF=dtype == np.float16)
        across, down, words = _LAUNCHES[work.kernel]
        self._launches = [(kernels[work.kernel], (across, down, kept.batch))]
        self._row_words = {"keypoints": 3 * work.parts, "rotated_corners": 8}.get(work.kernel)
        self.block_size = _JOB.size + _PLACE.size * kept.batch
        with ExitStack() as owned:
            self._tallies = 0, 0  # The addresses of the kernels' ``filled`` and ``totals``.
            if work.kernel == "masks":
                self._launches.append((kernels["mask_totals"], (1, 1, kept.batch)))
                zeros = np.zeros(kept.words * kept.batch, np.uint8)
                filled = owned.enter_context(closing(driver.allocate(len(zeros))))
                stream.upload(filled.pointer, zeros)
                stream.synchronize()
                totals = owned.enter_context(closing(driver.allocate_pinned(16 * kept.batch)))
                self._totals = np.ndarray((kept.batch, 2), np.uint64, totals.array.data)
                self._tallies = filled.pointer, totals.pointer
            # A recorded graph finds the results' place here, so that it can grow.
            self._room = owned.enter_context(closing(driver.allocate(16))).pointer
            self._pinned = owned.enter_context(ExitStack())
            self._make_room(words)
            self.close = owned.pop_all().close

    def pack(
        self, address: int, mappings: Sequence[BoxMapping], axes: Sequence[Sequence[Axis]]
    ) -> bytes:
        """The block to upload to ``address``. Only masks need the axes."""
        self._address, kept, work = address, self._kept, self._work
        pointers = kept.rows, kept.boxes, kept.extras, work.planes, self._room, address + _JOB.size
        block = _JOB.pack(
            *pointers, *self._tallies, kept.words, *kept.strides, work.parts, work.size
        )
        for (offset, scale, clip_to), its_axes in zip(mappings, axes, strict=True):
            down, across = its_axes or (_NO_AXIS, _NO_AXIS)
            block += _PLACE.pack(*offset, *scale, *clip_to, *down, *across)
        return block

    def enqueue(self, address: int) -> None:
        for kernel, grid in self._launches:
            self._stream.launch(kernel, grid, (_THREADS, 1, 1), (address,))

    def run_again(self) -> None:
        """For when NMS has run again."""
        self.enqueue(self._address)
        self._stream.synchronize()

    def collect(self, image: int, rows: int) -> tuple[np.ndarray, bool]:
        """The values of an image's rows, and whether any is an empty mask. They are float32, or
        the words of ``PackedMasks``. The stream must be idle."""
        size = rows * self._row_words if self._row_words else self._totals.item(image, 0)
        if size > self._capacity:
            self._make_room(size + size // 2)
            self.run_again()
        any_empty = not self._row_words and self._totals.item(image, 1) > 0
        return self._words[image, :size].copy(), any_empty

    def _make_room(self, words: int) -> None:
        self._pinned.close()
        size = 4 * words * self._kept.batch
        pinned = self._pinned.enter_context(closing(self._driver.allocate_pinned(size)))
        kind = np.float32 if self._row_words else np.uint32
        self._words, self._capacity = pinned.array[:size].view(kind).reshape(-1, words), words
        self._stream.upload(self._room, np.array([pinned.pointer, words], np.uint64))
        self._stream.synchronize()
