"""Converting a video frame's colours, on any thread."""

from __future__ import annotations

import threading
from typing import Any

from deployrt.extras import require


class _Converter(threading.local):
    """One for each thread. Older PyAV would set one up for every frame."""

    def __init__(self) -> None:
        self.reformatter: Any = None
        self.keywords: dict[str, int] = {}


_converter = _Converter()


def reformatted(frame: Any, pixel_format: str) -> Any:
    if _converter.reformatter is None:
        av = require("av", None)
        _converter.reformatter = av.video.reformatter.VideoReformatter()
        if int(av.__version__.partition(".")[0]) >= 17:  # It would start a thread for each core.
            _converter.keywords = {"threads": 1}
    return _converter.reformatter.reformat(frame, format=pixel_format, **_converter.keywords)
