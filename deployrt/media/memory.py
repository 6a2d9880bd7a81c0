"""Making room for a picture, and finding none, which is that picture's error and no other's."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress

import cv2

from deployrt.errors import InputError


class _Decoding(threading.local):
    # Gets the height and width in a header before this thread decodes. It may wait, or refuse.
    before: Callable[[int, int], None] | None = None


decoding = _Decoding()


class OutOfMemory(InputError, MemoryError):
    """A picture is within the limits, but this process has no room for it."""

    @classmethod
    def of(cls, name: str) -> OutOfMemory:
        return cls(f"There is not enough memory for {name}. Scale it down, or allow more memory.")


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, cv2.error):
        return "Insufficient memory" in str(error) or "bad_alloc" in str(error)
    return isinstance(error, MemoryError)


def reuse_freed_pictures() -> None:
    """glibc gives freed memory back to the system unless it has seen a larger block freed, of up to
    32 MB. Each picture of a job would then fault its pages in anew."""
    with suppress(MemoryError):
        bytes(31 << 20)
