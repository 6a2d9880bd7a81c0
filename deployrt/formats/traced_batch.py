"""Networks that declare an open batch size, but answer for only so many images."""

from __future__ import annotations

import re
from collections.abc import Mapping


def traced_batch(metadata: Mapping[str, str]) -> int | None:
    """The most images that get an answer, or None if the metadata shows no such limit.

    Ultralytics' ``nms=True`` unrolls its loop over images for the export's ``batch``. With
    ``dynamic=True`` the file takes more, and gives zeros for them.
    """
    if not re.search(r"""["']nms["']: *[Tt]rue""", metadata.get("args", "")):
        return None
    batch = re.fullmatch(r"[1-9][0-9]{0,8}", metadata.get("batch", ""))
    return int(batch[0]) if batch else 1
