"""Removing what killed writers left, and what does not fit the cache's limit."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from deployrt.cache.files import STAGING_NAME, is_being_made, remove, size_of, staging_path
from deployrt.cache.holds import claimed, last_used
from deployrt.cache.unpacked import MODELS, UNPACKED, copies_in, is_sealed
from deployrt.log import logger

# The other kinds take seconds, as a graph does. The timings shorten every later engine's build.
_COST_TO_REMAKE = {UNPACKED: -2, "graph": -1, "engine": 1, "timing": 2}
_STALE_SECONDS = 3600


class Item(NamedTuple):
    cost: int
    used: float
    size: int
    path: Path


def items(root: Path) -> Iterator[Item]:
    """What counts against the limit: all that can be made again on this machine."""
    for path in (*root.glob("entries/*/*.entry"), *copies_in(root / MODELS)):
        with suppress(OSError):
            if path.is_file() if path.suffix == ".entry" else is_sealed(path):
                cost = _COST_TO_REMAKE.get(path.parent.name, 0)
                yield Item(cost, last_used(path), size_of(path), path)


def evict(root: Path, limit: int) -> list[Item]:
    """Keep what is in use, then the dearest and most recently used that fit. Returns the rest."""
    found = sorted(items(root), reverse=True)
    if sum(item.size for item in found) <= limit:
        return []
    idle, room, evicted = [], limit, []
    for item in found:
        with suppress(OSError), claimed(item.path) as unused:
            if unused:
                idle.append(item)
            else:
                room -= item.size
    for item in idle:
        if item.size > room and _remove_unless_used(item.path):
            logger.info("Removed %s to keep the cache within its limit", item.path)
            evicted.append(item)
        else:
            room -= item.size
    return evicted


def leftovers(root: Path, patience: float = _STALE_SECONDS) -> list[Path]:
    """The half-made files and folders that nobody is working on any more.

    Where no lock can tell, those that have not changed for ``patience`` seconds.
    """
    patterns = [
        f"{folder}/{STAGING_NAME}" for folder in ("entries/*", MODELS, f"{MODELS}/{UNPACKED}")
    ]
    # As earlier releases named them.
    patterns += [f"{folder}/.unpacking-????????" for folder in (MODELS, f"{MODELS}/{UNPACKED}")]
    found = []
    for path in (path for pattern in patterns for path in root.glob(pattern)):
        with suppress(OSError):
            busy = is_being_made(path)
            if busy is None:
                busy = time.time() - path.lstat().st_mtime < patience
            if not busy:
                found.append(path)
    return found


def remove_leftovers(root: Path, patience: float = _STALE_SECONDS) -> None:
    for path in leftovers(root, patience):
        with suppress(OSError):
            remove(path)


def _remove_unless_used(path: Path) -> bool:
    with suppress(OSError):
        with claimed(path) as unused:
            if not unused:
                return False
            if path.is_file():
                path.unlink()
                return True
            # Renamed first, so that a kill leaves no half of a folder under its name.
            doomed = path.rename(staging_path(path))
        remove(doomed)
        return True
    return False
