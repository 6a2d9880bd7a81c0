"""Getting frames to the GPU: through pinned memory, uploading while the copy goes on."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

import numpy as np

from deployrt.cuda.driver import Driver, Stream
from deployrt.ops.native import library

_PARALLEL_FROM_BYTES = 1 << 20  # Below this, waking the helpers takes longer than the copy.
_PART_BYTES = 768 << 10
_MAX_HELPERS = 8


class Copier:
    """Copies large arrays on several threads, which start at the first such array."""

    def __init__(self) -> None:
        self._handle: ctypes.c_void_p | None = None

    def copy(self, target: np.ndarray, source: np.ndarray, on_part: Callable[[int], None]) -> None:
        """``on_part`` is told how many bytes are in place, as long as more are to come."""
        size = source.nbytes
        native = library()
        if (
            size < _PARALLEL_FROM_BYTES
            or not source.flags.c_contiguous
            or not native
            or not self._start()
        ):
            np.copyto(target, source)
            return
        addresses = (ctypes.c_void_p(array.ctypes.data) for array in (target, source))
        try:
            native.deployrt_copier_begin(self._handle, *addresses, ctypes.c_size_t(size))
            for end in range(_PART_BYTES, size - _PART_BYTES // 2, _PART_BYTES):
                native.deployrt_copier_reach(self._handle, ctypes.c_size_t(end))
                on_part(end)
        finally:  # The helpers must be done with both arrays, whatever happens.
            native.deployrt_copier_reach(self._handle, ctypes.c_size_t(size))

    def _start(self) -> bool:
        if self._handle is None and (native := library()):
            cores = (
                len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
            )
            native.deployrt_copier_create.restype = ctypes.c_void_p
            helpers = ctypes.c_size_t(min(_MAX_HELPERS, (cores or 1) // 2))
            self._handle = ctypes.c_void_p(native.deployrt_copier_create(helpers))
        return bool(self._handle)

    def close(self) -> None:
        if self._handle and (native := library()):
            native.deployrt_copier_destroy(self._handle)
        self._handle = None


class Staging:
    """A pinned buffer and a device buffer with the same layout."""

    def __init__(self, driver: Driver, stream: Stream, copier: Copier) -> None:
        self._driver, self._stream, self._copier = driver, stream, copier
        self._owned = ExitStack()
        self.host = np.empty(0, np.uint8)
        self.address = 0
        self._sent = self._offset = 0

    def reserve(self, size: int) -> bool:
        """Returns whether the buffers moved."""
        if size <= len(self.host):
            return False
        size = max(size, len(self.host) * 3 // 2)
        self.close()
        self.address = self._owned.enter_context(closing(self._driver.allocate(size))).pointer
        self.host = self._owned.enter_context(closing(self._driver.allocate_pinned(size))).array
        return True

    def send(self, images: Sequence[tuple[int, np.ndarray]], end: int) -> None:
        """Copy each image to its offset, and queue the upload of ``host[:end]``."""
        self._sent = 0
        for self._offset, image in images:
            target = self.host[self._offset : self._offset + image.size].reshape(image.shape)
            self._copier.copy(target, image, self._send_part)
        self._send_up_to(end)

    def _send_part(self, copied: int) -> None:
        self._send_up_to(self._offset + copied)

    def _send_up_to(self, end: int) -> None:
        self._stream.upload(self.address + self._sent, self.host[self._sent : end])
        self._sent = end

    def close(self) -> None:
        self.host = np.empty(0, np.uint8)
        self._owned.close()
