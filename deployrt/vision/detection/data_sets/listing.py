"""The files of a data set."""

from __future__ import annotations

import os
from collections.abc import Container
from pathlib import Path

from deployrt.media.files import IMAGE_SUFFIXES


def files_in(folder: Path, suffixes: Container[str] = IMAGE_SUFFIXES) -> list[Path]:
    """At any depth, but for hidden ones, such as the twins that macOS leaves in an archive."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(path for path in found if path.suffix.lower() in suffixes)
