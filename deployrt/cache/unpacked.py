"""The cache's copies of what model archives hold. Unpacking again remakes one."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from deployrt.cache.holds import Hold, hold

MODELS, UNPACKED = "models", "unpacked"
_COPY_NAME = "*-" + "[0-9a-f]" * 16


def copies_in(models: Path) -> list[Path]:
    return sorted((models / UNPACKED).glob(_COPY_NAME))


def hold_copy(file: str | os.PathLike[str]) -> Hold | None:
    """Hold the copy that a model's file or folder is part of, if there is one."""
    for folder in (Path(file), *Path(file).parents):
        if folder.match(f"{MODELS}/{UNPACKED}/{_COPY_NAME}"):
            return hold(folder)
    return None


def seal(folder: Path) -> None:
    """Give all of a fresh copy one time, so that whatever a user adds or edits stands out."""
    # Earlier than any later change, even where times are kept in steps of two seconds.
    moment = int(folder.stat().st_mtime) - 4
    with suppress(OSError):  # Then it is never evicted.
        for path in (folder, *folder.rglob("*")):
            os.utime(path, (moment, moment))


def is_sealed(folder: Path) -> bool:
    times = {path.lstat().st_mtime_ns for path in (folder, *folder.rglob("*"))}
    return len(times) == 1 and folder.is_dir() and not folder.is_symlink()
