"""Telling whoever gives a detector a huge picture that tiles exist."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from deployrt.log import warn_once
from deployrt.ops.nms.settings import NmsSettings
from deployrt.vision.pipeline.picture import Picture
from deployrt.vision.pipeline.spec import ModelSpec

_MOST_SHRINKING = 4
_ORDINARY_SIDE = 1280  # Up to this, the network is small rather than the picture large.

_is_silenced = ContextVar("is_silenced", default=False)


def hint_if_shrunk(spec: ModelSpec, picture: Picture) -> None:
    (height, width), (rows, columns) = picture.size, picture.geometry.resized
    is_shrunk = height > _MOST_SHRINKING * rows or width > _MOST_SHRINKING * columns
    if not is_shrunk or max(height, width) <= _ORDINARY_SIDE:
        return
    if isinstance(spec.settings, NmsSettings) and not _is_silenced.get():
        warn_once(
            "A picture is shrunk more than four times to fit the detector, so small objects may "
            "be missed. To look for them in tiles, pass tile=640 or the size of its input."
        )


@contextmanager
def no_hint() -> Iterator[None]:
    token = _is_silenced.set(True)
    try:
        yield
    finally:
        _is_silenced.reset(token)
