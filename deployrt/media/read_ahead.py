"""Reading a fast job's photos many at a time, so that a decoding thread seldom needs the GIL."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from deployrt.media.images import to_bgr
from deployrt.media.items import Item, image_item
from deployrt.media.jpeg import JPEG_SUFFIXES, plain_pixels, plain_size
from deployrt.media.pixel_limit import LOWEST_LIMIT
from deployrt.ops.files import small_files

_FILES, _BYTES = 16, 6 << 20  # In one call.


def read_ahead(paths: Sequence[Path], threads: int) -> Generator[Item, None, None]:
    """A slow disk still gets as many requests at once as there are ``threads``."""
    groups = (paths[start : start + _FILES] for start in range(0, len(paths), _FILES))
    return in_order(_read, groups, threads)


def in_order(
    make: Callable[[Sequence[Path]], list[Item]], groups: Iterable[Sequence[Path]], threads: int
) -> Generator[Item, None, None]:
    """Each thread is at most one group ahead."""
    ahead = deque[Future[list[Item]]]()
    with ThreadPoolExecutor(threads, "deployrt-files") as pool:
        for group in groups:
            ahead.append(pool.submit(make, group))
            if len(ahead) == threads:
                yield from ahead.popleft().result()
        while ahead:
            yield from ahead.popleft().result()


def _read(paths: Sequence[Path]) -> list[Item]:
    sources = list(map(os.fspath, paths))
    jpegs = [one if one.lower().endswith(JPEG_SUFFIXES) else "" for one in sources]
    return list(map(_item, sources, small_files(jpegs, _BYTES)))


def _item(source: str, data: memoryview | None) -> Item:
    size = None if data is None else plain_size(data)
    if data is None or size is None or size[0] * size[1] > LOWEST_LIMIT:
        return image_item(source)
    unused = [data]  # A program may keep the item, but must not keep the bytes with it.

    def load() -> np.ndarray:
        pixels = plain_pixels(unused.pop()) if unused else None
        return to_bgr(source) if pixels is None else pixels

    return Item(source, load, size=size)
