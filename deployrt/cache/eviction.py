"""Removing what killed writers left, and what does not fit the cache's limit."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from deployrt.cache.files import is_being_made, remove, size_of, staged_in, staging_path
from deployrt.cache.holds import claimed, last_used
from deployrt.cache.limit import NO_LIMIT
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
    if limit == NO_LIMIT or _size_at_most(root) <= limit:
        return []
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
    of_models = root / MODELS, root / MODELS / UNPACKED
    staged = [path for one in (*root.glob("entries/*"), *of_models) for path in staged_in(one)]
    # As earlier releases named them.
    staged += [path for folder in of_models for path in folder.glob(".unpacking-????????")]
    found = []
    for path in staged:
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


def _size_at_most(root: Path) -> int:
    """No less than the items' total. Every write asks, so it costs one call for each entry."""
    total = sum(map(size_of, copies_in(root / MODELS)))
    for folder in root.glob("entries/*"):
        with suppress(OSError), os.scandir(folder) as files:
            for file in files:
                if file.name.endswith(".entry"):
                    with suppress(OSError):
                        total += file.stat().st_size
    return total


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
