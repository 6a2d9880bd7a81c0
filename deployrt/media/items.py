"""One picture of a job, before it is decoded."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, NoReturn

from deployrt.errors import InputError
from deployrt.media.images import to_bgr


class Live(NamedTuple):
    """What a camera's frame has besides. The counts are those so far."""

    time: float  # When it arrived, as ``time.time`` gives it.
    dropped: int  # Frames that a newer one replaced before the model was free.
    reconnects: int


class Item(NamedTuple):
    """An image, or a frame of a video."""

    source: str  # The file as the user named it, or a camera. Empty if the word named none.
    load: Callable[[], Any]  # Gives the pixels or raises InputError, on any thread.
    frame: int | None = None  # From 0, in a video.
    seconds: float = 0.0  # Since the video's start.
    duration: float = 0.0  # How long the video means to show it.
    last: bool = False  # Whether the video ends with it, and is whole.
    size: tuple[int, int] | None = None  # If known. A frame holds memory before it is loaded.
    live: Live | None = None


def image_item(path: str | os.PathLike[str]) -> Item:
    source = os.fspath(path)
    return Item(source, partial(to_bgr, source))


def failed_item(source: str, error: InputError) -> Item:
    """A problem that takes its place among the pictures."""

    def fail() -> NoReturn:
        raise error

    return Item(source, fail)
