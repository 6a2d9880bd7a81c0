"""Entries by kind and key. Trouble with the cache costs time, never a result."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING

import xxhash

from deployrt.cache.files import sole_writer, write_problem
from deployrt.cache.record import BadRecord, read_header, read_record, write_record
from deployrt.log import warn_once

if TYPE_CHECKING:
    from deployrt.option import RuntimeOption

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
    """

    def __init__(self, root: Path | None) -> None:
        self.root = root and root.absolute()

    @classmethod
    def from_option(cls, option: RuntimeOption) -> Cache:
        if not option.use_cache:
            return cls(None)
        return cls(Path(option.cache_dir).expanduser() if option.cache_dir else cache_root())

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
        try:
            header, payload = read_record(path)
            if (header.get("kind"), header.get("key")) != (kind, key):
                raise BadRecord("it belongs to something else")
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (BadRecord, OSError) as error:
            warn_once(f"Cannot use the cached {kind} {path}, so it is made again: {error}")
            return None
        return payload if header["facts"] == dict(facts) else None

    def put(
        self, kind: str, key: str, payload: bytes, label: str, facts: Facts = _NO_FACTS
    ) -> None:
        if self.root is None:
            return
        path = self._path(kind, key)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_record(
                path, {"kind": kind, "key": key, "label": label, "facts": dict(facts)}, payload
            )
        except OSError as error:
            self._warn_unwritable(error.strerror or str(error))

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
            except (BadRecord, OSError) as error:
                header = {"label": f"(unusable: {error})", "facts": {}}
            label, facts = str(header.get("label")), header["facts"]
            found.append(
                Entry(path.parent.name, label, status.st_size, status.st_mtime, path, facts)
            )
        return sorted(found, key=lambda entry: -entry.modified)

    def clear(self) -> int:
        """Remove the entries and nothing else. Returns how many there were."""
        entries = self._files("*/*.entry")
        for path in entries:
            path.unlink(missing_ok=True)
        for path in self._files("*/.*.entry.*.partial"):
            with suppress(OSError):
                path.unlink()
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
