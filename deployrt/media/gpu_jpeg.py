"""Decoding JPEG files on the GPU, many at a time, through nvImageCodec."""

from __future__ import annotations

import threading
from collections.abc import Generator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from deployrt.cuda.arrays import DEFAULT_STREAM, DeviceArray
from deployrt.cuda.driver import Driver
from deployrt.extras import require
from deployrt.media.items import Item, image_item
from deployrt.media.jpeg import JPEG_END, plain_size
from deployrt.media.read_ahead import in_order

_THREADS = 3  # Each reads its files while the others' are decoded.
_MOST_FILES, _MOST_PIXELS = 32, 64_000_000  # In one call.
_MOST_BYTES = 16 << 20  # Of a file.


class GpuJpegs:
    def __init__(self, driver: Driver) -> None:
        self._library = require("nvidia.nvimgcodec", "gpu-decode")
        self._driver, self._threads = driver, threading.local()
        self._files_at_once = 1

    def items(self, paths: Sequence[Path]) -> Generator[Item, None, None]:
        """In order. Any file but a whole, upright JPEG is left to be decoded the usual way."""
        left = iter(paths)
        groups = iter(lambda: list(islice(left, self._files_at_once)), [])
        return in_order(self._decode, groups, _THREADS)

    def _decode(self, paths: Sequence[Path]) -> list[Item]:
        items, files = [image_item(path) for path in paths], {}
        room, largest = _MOST_PIXELS, 1
        for index, path in enumerate(paths):
            with suppress(OSError, ValueError):
                is_small = path.is_file() and path.stat().st_size <= _MOST_BYTES
                data = path.read_bytes() if is_small else b""
                if data.endswith(JPEG_END) and (size := plain_size(data)):
                    largest = max(largest, size[0] * size[1])
                    if (room := room - size[0] * size[1]) >= 0:
                        files[index] = data
        self._files_at_once = max(1, min(_MOST_PIXELS // largest, _MOST_FILES))
        pixels = None
        for index, image in zip(files, self._decoded(list(files.values())), strict=True):
            if image is not None:
                pixels = _as_bgr(image)
                load, size = partial(_given, pixels), (pixels.shape[0], pixels.shape[1])
                items[index] = Item(items[index].source, load, size=size)
        if pixels is not None:
            self._driver.wait_for_producer(pixels.pointer, pixels.stream)
        return items

    def _decoded(self, files: list[bytes]) -> list[Any]:
        if not hasattr(self._threads, "decoder"):
            # Its other backends do most of their work on the CPU, and are no faster than ours.
            hardware = self._library.Backend(self._library.BackendKind.HW_GPU_ONLY)
            self._threads.decoder = self._library.Decoder(
                device_id=self._driver.gpu.index, backends=[hardware]
            )
        return self._threads.decoder.decode(files) if files else []


def _as_bgr(image: Any) -> DeviceArray:
    interface = image.__cuda_array_interface__
    height, width, _ = interface["shape"]
    row, pixel, channel = interface["strides"] or (3 * width, 3, 1)
    blue, stream = interface["data"][0] + 2 * channel, interface["stream"] or DEFAULT_STREAM
    return DeviceArray(blue, (height, width, 3), (row, pixel, -channel), "uint8", stream, image)


def _given(pixels: DeviceArray) -> DeviceArray:
    return pixels
