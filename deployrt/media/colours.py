"""Converting a video frame's colours, on any thread."""

from __future__ import annotations

import threading
from typing import Any

from deployrt.extras import require
from deployrt.media.pyav import major_version


class _Converter(threading.local):
    """One for each thread. Older PyAV would set one up for every frame."""

    def __init__(self) -> None:
        self.reformatter: Any = None
        self.keywords: dict[str, int] = {}


_converter = _Converter()


def reformatted(frame: Any, pixel_format: str) -> Any:
    if _converter.reformatter is None:
        _converter.reformatter = require("av", None).video.reformatter.VideoReformatter()
        if major_version() >= 17:  # It would start a thread for each core.
            _converter.keywords = {"threads": 1}
    return _converter.reformatter.reformat(frame, format=pixel_format, **_converter.keywords)
