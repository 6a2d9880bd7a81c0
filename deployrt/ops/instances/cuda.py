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
_JOB = struct.Struct("<6Q 6i")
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
        self._kernel = load_kernels(driver, cache, SOURCE, HALF=dtype == np.float16)[work.kernel]
        across, down, words = _LAUNCHES[work.kernel]
        self._grid = (across, down, kept.batch)
        self.block_size = _JOB.size + _PLACE.size * kept.batch
        with ExitStack() as owned:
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
        block = _JOB.pack(*pointers, kept.words, *kept.strides, work.parts, work.size)
        for (offset, scale, clip_to), its_axes in zip(mappings, axes, strict=True):
            down, across = its_axes or (_NO_AXIS, _NO_AXIS)
            block += _PLACE.pack(*offset, *scale, *clip_to, *down, *across)
        return block

    def enqueue(self, address: int) -> None:
        self._stream.launch(self._kernel, self._grid, (_THREADS, 1, 1), (address,))

    def collect(self, sizes: Sequence[int], stale: bool) -> list[np.ndarray]:
        """That many words of each image, as uint32. The stream must be idle. ``stale`` says that
        NMS has run again since."""
        if (most := max(sizes)) > self._words.shape[1]:
            self._make_room(most + most // 2)
            stale = True
        if stale:
            self.enqueue(self._address)
            self._stream.synchronize()
        return [self._words[image, :size].copy() for image, size in enumerate(sizes)]

    def _make_room(self, words: int) -> None:
        self._pinned.close()
        size = 4 * words * self._kept.batch
        pinned = self._pinned.enter_context(closing(self._driver.allocate_pinned(size)))
        self._words = pinned.array[:size].view(np.uint32).reshape(-1, words)
        self._stream.upload(self._room, np.array([pinned.pointer, words], np.uint64))
        self._stream.synchronize()
