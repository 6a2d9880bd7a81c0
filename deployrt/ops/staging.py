"""Getting frames to the GPU: through pinned memory, uploading while the copy goes on."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

import numpy as np

from deployrt.cores import usable_cores
from deployrt.cuda.driver import Driver, Stream
from deployrt.ops.native import library

_PARALLEL_FROM_BYTES = 1 << 20  # Below this, waking the helpers takes longer than the copy.
_PART_BYTES = 1 << 20
_MAX_HELPERS = 8


class Copier:
    """Copies large arrays on several threads, which start at the first such array."""

    def __init__(self) -> None:
        self._native = _declared()
        self._handle: int | None = None

    def copy(self, target: np.ndarray, source: np.ndarray, on_part: Callable[[int], None]) -> None:
        """``on_part`` is told how many bytes are in place, as long as more are to come."""
        native, size = self._native, source.nbytes
        if not native or not source.flags.c_contiguous:
            np.copyto(target.reshape(source.shape), source)
            return
        addresses = target.ctypes.data, source.ctypes.data
        if size < _PARALLEL_FROM_BYTES or not self._start(native):
            native.deployrt_copy(*addresses, size)
            return
        try:
            native.deployrt_copier_begin(self._handle, *addresses, size)
            for end in range(_PART_BYTES, size - _PART_BYTES // 4, _PART_BYTES):
                native.deployrt_copier_reach(self._handle, end)
                on_part(end)
        finally:  # The helpers must be done with both arrays, whatever happens.
            native.deployrt_copier_reach(self._handle, size)

    def gather(self, target: np.ndarray, sources: Sequence[tuple[int, np.ndarray]]) -> bool:
        """Copy each array to its offset, in rising order, and let go of the GIL only once.

        False if they have to be copied one by one.
        """
        native = self._native
        if not native:
            return False
        if not all(one.flags.c_contiguous for _, one in sources) or not self._start(native):
            return False
        numbers = [n for offset, one in sources for n in (offset, one.ctypes.data, one.nbytes)]
        pieces = struct.pack(f"{len(numbers)}N", *numbers)
        native.deployrt_copier_gather(self._handle, target.ctypes.data, pieces, len(sources))
        return True

    def _start(self, native: ctypes.CDLL) -> bool:
        if self._handle is None:
            self._handle = native.deployrt_copier_create(min(_MAX_HELPERS, usable_cores() // 2))
        return self._handle is not None

    def close(self) -> None:
        if self._native and self._handle:
            self._native.deployrt_copier_destroy(self._handle)
        self._handle = None


def _declared() -> ctypes.CDLL | None:
    if native := library():
        address, size = ctypes.c_void_p, ctypes.c_size_t
        native.deployrt_copy.argtypes = (address, address, size)
        native.deployrt_copier_create.argtypes = (size,)
        native.deployrt_copier_create.restype = address
        native.deployrt_copier_begin.argtypes = (address, address, address, size)
        native.deployrt_copier_reach.argtypes = (address, size)
        native.deployrt_copier_destroy.argtypes = (address,)
        native.deployrt_copier_gather.argtypes = (address, address, ctypes.c_char_p, size)
    return native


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

    def write(self, offset: int, image: np.ndarray) -> None:
        """Copy an image in, for a later ``send``."""
        self._copier.copy(self.host[offset : offset + image.size], image, lambda copied: None)

    def send(self, images: Sequence[tuple[int, np.ndarray]], end: int) -> None:
        """Copy each image to its offset, and queue the upload of ``host[:end]``."""
        self._sent = 0
        if len(images) > 1 and self._copier.gather(self.host, images):
            images = ()
        for self._offset, image in images:
            target = self.host[self._offset : self._offset + image.size]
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
