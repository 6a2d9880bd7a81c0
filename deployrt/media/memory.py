"""Running out of memory on one picture, which is that picture's error and no other's."""

from __future__ import annotations

import cv2

from deployrt.errors import InputError


class OutOfMemory(InputError, MemoryError):
    """A picture is within the limits, but this process has no room for it."""

    @classmethod
    def of(cls, name: str) -> OutOfMemory:
        return cls(f"There is not enough memory for {name}. Scale it down, or allow more memory.")


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, cv2.error):
        return "Insufficient memory" in str(error) or "bad_alloc" in str(error)
    return isinstance(error, MemoryError)
