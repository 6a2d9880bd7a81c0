"""A folder for files that are named after their sources, in which no other source's is replaced."""

from __future__ import annotations

import json
import os
import re
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path

from deployrt.cache.files import staged_file
from deployrt.jobs.sinks.files import writing
from deployrt.log import logger
from deployrt.media.files import Source
from deployrt.media.items import Item
from deployrt.media.marks import RECORD_NAME

_VERSION = 1
_LONGEST_NAME = 200  # Bytes. File systems allow 255.


class OwnFolder:
    """``wanted``, or if it holds the user's files or another source's, ``wanted_2`` and so on."""

    def __init__(
        self, wanted: Path, sources: Sequence[Source], reserved: Mapping[str, str]
    ) -> None:
        """``reserved`` has the names of files that all sources share, with a key to each's text."""
        self._names = _names(sources, reserved)
        owners = {name.casefold(): os.path.abspath(path) for path, name in self._names.items()}
        owners |= reserved
        for number in count(1):
            self.path = Path(f"{wanted}_{number}") if number > 1 else wanted
            earlier = _owners_in(self.path)
            if earlier is not None and all(earlier.get(n, one) == one for n, one in owners.items()):
                owners |= earlier
                break
        if self.path != wanted:
            logger.warning(
                "%s holds other files of these names, so these go to %s", wanted, self.path
            )
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            with staged_file(self.path / RECORD_NAME) as record:
                record.write_text(json.dumps({"version": _VERSION, "sources": owners}))
        self._started = time.strftime("%Y%m%d-%H%M%S")

    def name_of(self, item: Item) -> str:
        """Relative to the folder, and with no suffix. A video's frames get a folder."""
        name = self._names.get(item.source) or f"{file_name(item.source)}_{self._started}"
        return name if item.frame is None else os.path.join(name, f"{item.frame:06d}")


def file_name(text: str) -> str:
    """Any text as one harmless part of a path."""
    plain = re.sub(r'[\x00-\x1f<>:"/\\|?*\ud800-\udfff]', "_", text).strip(". ") or "_"
    return plain.encode()[:_LONGEST_NAME].decode(errors="ignore")


def _names(sources: Sequence[Source], reserved: Iterable[str]) -> dict[str, str]:
    names, taken, numbers = {}, {*reserved}, Counter[str]()
    for source in sources:
        stem = os.fsdecode(os.fsencode(source.relative.stem)[:_LONGEST_NAME])
        name = wanted = str(source.relative.parent / stem)
        while name.casefold() in taken:
            numbers[wanted] += 1
            name = f"{wanted}_{numbers[wanted] + 1}"
        taken.add(name.casefold())
        names[str(source.path)] = name
    if numbers:
        logger.warning("Several sources are named %s, so later ones get a number", min(numbers))
    return names


def _owners_in(folder: Path) -> dict[str, str] | None:
    """The source of each name that is in use. None if the folder is not known to be ours."""
    if not os.path.lexists(folder) or (folder.is_dir() and not any(folder.iterdir())):
        return {}
    try:
        record = json.loads((folder / RECORD_NAME).read_bytes())
        return dict(record["sources"]) if record["version"] == _VERSION else None
    except (OSError, ValueError, KeyError, TypeError):
        return None
