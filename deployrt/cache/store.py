"""Entries by kind and key. Trouble with the cache costs time, never a result."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any

import xxhash

from deployrt.cache.eviction import Item, evict, remove_leftovers
from deployrt.cache.files import sole_writer, write_problem
from deployrt.cache.holds import Hold, hold
from deployrt.cache.limit import limit_from_environment, saved_limit
from deployrt.cache.record import BadRecord, Header, read_header, read_record, write_record
from deployrt.log import warn_once

Facts = Mapping[str, str]
_NO_FACTS: Facts = MappingProxyType({})


def cache_root() -> Path:
    if chosen := os.environ.get("DEPLOYRT_CACHE_DIR"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("deployrt", appauthor=False)


def make_key(*parts: object) -> str:
    """A file name that stands for JSON-compatible values."""
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True, default=int).encode())


@dataclass(frozen=True)
class Entry:
    kind: str
    label: str
    size: int
    modified: float
    path: Path
    facts: Facts = field(default_factory=dict)


class Cache:
    """With no ``root``, nothing is kept.

    An entry's ``facts`` say what it was made from. One with other facts is a miss, and is replaced.
    No process evicts what this object has read or written, for as long as it lives.
    """

    def __init__(self, root: Path | None, limit: int | None = None) -> None:
        self.root = root and root.absolute()
        self._limit = limit_from_environment() if root and limit is None else limit
        self._held: dict[Path, Hold | None] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {"root": self.root, "limit": self._limit}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Cache.__init__(self, state["root"], state.get("limit"))

    @property
    def limit(self) -> int:
        """In bytes: the one given, else the environment's, the one saved, or the default."""
        if self.root is None:
            return 0
        return saved_limit(self.root) if self._limit is None else self._limit

    def get_or_build(
        self, kind: str, key: str, build: Callable[[], bytes], label: str, facts: Facts = _NO_FACTS
    ) -> bytes:
        """The entry's payload. Of several processes that miss together, one builds."""
        payload = self.get(kind, key, facts)
        if payload is None:
            with self.building(kind, key):
                payload = self.get(kind, key, facts)
                if payload is None:
                    payload = build()
                    self.put(kind, key, payload, label, facts)
        return payload

    def get(self, kind: str, key: str, facts: Facts = _NO_FACTS) -> bytes | None:
        if self.root is None:
            return None
        path = self._path(kind, key)
        held = hold(path)
        try:
            header, payload = read_record(path)
            if (header.kind, header.key) != (kind, key):
                raise BadRecord("it belongs to something else")
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (BadRecord, OSError) as error:
            warn_once(f"Cannot use the cached {kind} {path}, so it is made again: {error}")
            return None
        if header.facts != dict(facts):
            return None
        self._held[path] = held
        return payload

    def put(
        self, kind: str, key: str, payload: bytes, label: str, facts: Facts = _NO_FACTS
    ) -> None:
        if self.root is None:
            return
        path = self._path(kind, key)
        self._held.pop(path, None)  # Some file systems replace no file that is open.
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            remove_leftovers(self.root)  # First, as they may be what fills the disk.
            write_record(path, Header(kind, key, label, dict(facts)), payload)
            self._held[path] = hold(path)
            evict(self.root, self.limit)
        except OSError as error:
            self._warn_unwritable(error.strerror or str(error))

    def trim(self) -> list[Item]:
        """Remove what killed writers left, then evict down to the limit and return what went."""
        if self.root is None:
            return []
        remove_leftovers(self.root)
        return evict(self.root, self.limit)

    @contextmanager
    def building(self, kind: str, key: str) -> Iterator[None]:
        """Hold the entry's lock. If it could not be saved, say so before the work starts."""
        if self.root is not None:
            path = self._path(kind, key)
            if (problem := write_problem(path.parent)) is None:
                with sole_writer(path):
                    yield
                return
            self._warn_unwritable(problem)
        yield

    def problem(self) -> str | None:
        """Why nothing can be saved, or ``None``."""
        return "it is turned off" if self.root is None else write_problem(self.root)

    def entries(self, kind: str = "*") -> list[Entry]:
        """All entries, or those of one kind, newest first."""
        found = []
        for path in self._files(f"{kind}/*.entry"):
            try:
                status = path.stat()
            except OSError:
                continue
            try:
                header = read_header(path)
                label, facts = header.label, header.facts
            except (BadRecord, OSError) as error:
                label, facts = f"(unusable: {error})", {}
            found.append(
                Entry(path.parent.name, label, status.st_size, status.st_mtime, path, facts)
            )
        return sorted(found, key=lambda entry: -entry.modified)

    def clear(self) -> int:
        """Remove the entries and nothing else. Returns how many there were."""
        entries = self._files("*/*.entry")
        for path in entries:
            path.unlink(missing_ok=True)
        if self.root is not None:
            remove_leftovers(self.root, patience=0)
        return len(entries)

    def _files(self, pattern: str) -> list[Path]:
        return [] if self.root is None else list((self.root / "entries").glob(pattern))

    def _path(self, kind: str, key: str) -> Path:
        assert self.root is not None
        return self.root / "entries" / kind / f"{key}.entry"

    def _warn_unwritable(self, reason: str) -> None:
        warn_once(
            f"Cannot write to the cache {self.root} ({reason}). Running from memory, so the next "
            "start repeats the work. Set DEPLOYRT_CACHE_DIR or option.cache_dir to a writable "
            "folder."
        )
