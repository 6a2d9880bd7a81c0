"""Where a batch's pixels lie in a lane's staging buffer. They are arrays on the host, arrays on
the GPU, or video frames on either."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from deployrt.cuda.arrays import DeviceArray
from deployrt.ops.image.cuda import Frame
from deployrt.ops.image.yuv import Yuv
from deployrt.vision.pipeline.picture import Picture


def aligned(size: int, unit: int = 256) -> int:
    return -(-size // unit) * unit


def layout_of(pixels: np.ndarray | DeviceArray | Yuv, borrow: bool) -> Hashable:
    """All of a picture's pixels that the kernels' settings depend on."""
    if isinstance(pixels, np.ndarray):
        return pixels.shape
    return pixels[:4] if isinstance(pixels, Yuv) else (pixels[:3], borrow)


def arrange(batch: Sequence[Picture], start: int, borrow: bool) -> tuple[list[int], int, int]:
    """Each picture's offset, the end of what the host sends, and the end of all."""
    offsets, sent, end = [], start, start
    for pixels, _, _ in batch:
        offsets.append(end)
        if isinstance(pixels, DeviceArray):
            end += 0 if borrow else aligned(pixels.span()[1])
        else:
            sent = pixels.staged_at(end)[-1] if isinstance(pixels, Yuv) else end + pixels.size
            end = aligned(sent)
    return offsets, sent, end


def host_parts(placed: Sequence[tuple[int, Any]]) -> list[tuple[int, np.ndarray]]:
    """For offsets and pixels: the arrays to copy in, each with its own offset."""
    parts = []
    for offset, pixels in placed:
        if isinstance(pixels, np.ndarray):
            parts.append((offset, pixels))
        elif isinstance(pixels, Yuv):
            parts += zip(pixels.staged_at(offset), pixels.planes, strict=False)
    return parts


def frame_at(picture: Picture, address: int, borrow: bool) -> Frame:
    """``address`` is where its BGR pixels were put, unless they are borrowed on the GPU."""
    pixels = picture.pixels
    size = pixels.shape[0], pixels.shape[1]
    if not isinstance(pixels, DeviceArray):
        return Frame(address, size, (3 * size[1], 3, 1), picture.geometry)
    pointer = pixels.pointer if borrow else address + pixels.pointer - pixels.span()[0]
    return Frame(pointer, size, pixels.strides, picture.geometry)
