"""Masks at the image's size from a network's coarse logits, as packed bits."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from deployrt.ops import native
from deployrt.ops.image.plan import Geometry, Size


class Axis(NamedTuple):
    """The ``cells`` are enlarged by ``factor``. Of that, ``length`` values from ``start`` show the
    image, and are resized to its ``pixels``. Both resizes are bilinear."""

    cells: int
    factor: int
    start: int
    length: int
    pixels: int


@functools.lru_cache(maxsize=256)
def axes_of(cells: tuple[int, ...], geometry: Geometry, size: Size) -> tuple[Axis, Axis]:
    """Down and across. The factor is the least that puts the padding's edges between values."""
    sides = list(zip(cells, geometry.canvas, geometry.offset, geometry.resized, size, strict=True))

    def is_whole(factor: int) -> bool:
        return not any(
            edge * count * factor % canvas
            for count, canvas, offset, resized, _ in sides
            for edge in (offset, offset + resized)
        )

    factor = next(filter(is_whole, (1, 2, 4)), 8)
    axes = []
    for count, canvas, offset, resized, pixels in sides:
        values = count * factor
        start = min(max(round(offset * values / canvas), 0), values - 1)
        end = min(max(round((offset + resized) * values / canvas), start + 1), values)
        axes.append(Axis(count, factor, start, end - start, pixels))
    return axes[0], axes[1]


class PackedMasks(Sequence[np.ndarray]):
    """Each mask is a window of the image, and is unpacked when it is read.

    Its rows take whole bytes, with the first pixel in the lowest bit. It starts on a word of 32
    bits, and ends in at least one zero byte, so that even an empty one has a word.
    """

    words: np.ndarray  # uint32, which whoever draws the masks sets.

    def __init__(self, boxes: np.ndarray, size: Size) -> None:
        """A box's window has the pixels with ``x1 <= x < x2`` and ``y1 <= y < y2``."""
        self._boxes, self._size = boxes.copy(), size

    @functools.cached_property
    def windows(self) -> np.ndarray:
        """int32 [K, 4]: left, top, width and height."""
        inside = np.fmin(np.fmax(self._boxes, 0), np.array(self._size[::-1] * 2, np.float32))
        windows = np.ceil(inside).astype(np.int32)
        windows[:, 2:] = np.maximum(windows[:, 2:] - windows[:, :2], 0)
        return windows

    @property
    def origins(self) -> np.ndarray:
        return self.windows[:, :2]

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """Each mask's first word."""
        counts = self.word_counts()
        return counts.cumsum() - counts

    def word_counts(self) -> np.ndarray:
        return ((self.windows[:, 2].astype(np.int64) + 7 >> 3) * self.windows[:, 3] >> 2) + 1

    def drop_empty(self) -> np.ndarray | None:
        """The rows that are left, or ``None`` if all are."""
        filled = np.bitwise_or.reduceat(self.words, self.starts)
        if filled.all():
            return None
        rows = np.flatnonzero(filled)
        self._boxes = self._boxes[rows]
        self.windows, self.starts = self.windows[rows], self.starts[rows]
        return rows

    def bits(self, row: int) -> np.ndarray:
        _, _, width, height = self.windows[row].tolist()
        pitch = -(-width // 8)
        return (
            self.words[self.starts[row] :].view(np.uint8)[: height * pitch].reshape(height, pitch)
        )

    def __len__(self) -> int:
        return len(self._boxes)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return [self[one] for one in range(len(self))[row]]
        width = self.windows[row, 2]
        return np.unpackbits(self.bits(row), axis=1, count=width, bitorder="little").view(bool)


def make_masks(
    planes: np.ndarray, weights: np.ndarray | None, boxes: np.ndarray, axes: tuple[Axis, Axis]
) -> PackedMasks:
    """Where each box's logits are above 0. They are the sum of ``planes`` ``[C, H, W]`` by the
    box's ``weights`` ``[K, C]`` or, with no weights, the plane of the same row."""
    masks = PackedMasks(boxes, (axes[0].pixels, axes[1].pixels))
    masks.words = np.zeros(masks.word_counts().sum(), np.uint32)
    planes = np.ascontiguousarray(planes, np.float32)
    weights = None if weights is None else np.ascontiguousarray(weights, np.float32)
    library = native.library()
    if library is None:
        for row, (left, top, width, height) in enumerate(masks.windows):
            logits = planes[row] if weights is None else np.tensordot(weights[row], planes, 1)
            inside = full_size(logits, axes)[top : top + height, left : left + width] > 0
            masks.bits(row)[:] = np.packbits(inside, axis=1, bitorder="little")
        return masks
    arrays = planes, weights, np.array(axes, np.int32), masks.windows, masks.starts, masks.words
    pointers = [None if array is None else array.ctypes.data for array in arrays]
    if not _kernel(library)(*pointers, len(planes), len(masks)):
        raise MemoryError(f"There is no memory for {len(masks)} masks")
    return masks


def full_size(logits: np.ndarray, axes: tuple[Axis, Axis]) -> np.ndarray:
    """The definition that the C++ and CUDA kernels are tested against."""
    down, across = axes
    enlarged = cv2.resize(logits, None, fx=across.factor, fy=down.factor)
    shown = enlarged[down.start :, across.start :][: down.length, : across.length]
    return cv2.resize(shown, (across.pixels, down.pixels))


@functools.cache
def _kernel(library: ctypes.CDLL) -> Callable[..., bool]:
    kernel = library.deployrt_masks
    kernel.argtypes = (*[ctypes.c_void_p] * 6, ctypes.c_int32, ctypes.c_int32)
    kernel.restype = ctypes.c_bool
    return kernel
