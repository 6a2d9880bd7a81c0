"""The record beside an engine file that deployrt wrote: its origin and its checksum."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import xxhash

from deployrt.cache import write_atomically

FORMAT = "deployrt-engine-record"
FORMAT_VERSION = 1
MAX_RECORD_BYTES = 1 << 20


class EngineRecord(NamedTuple):
    path: Path
    checksum: str
    facts: dict[str, str]

    def describes(self, plan: bytes) -> bool:
        return xxhash.xxh3_128_hexdigest(plan) == self.checksum


def record_path(engine_file: Path) -> Path:
    return engine_file.with_name(f"{engine_file.name}.deployrt.json")


def read_record(engine_file: Path) -> EngineRecord | None:
    """``None`` unless a record of this format version lies beside the file."""
    path = record_path(engine_file)
    try:
        with path.open("rb") as file:
            fields = json.loads(file.read(MAX_RECORD_BYTES))
        if (fields["format"], fields["version"]) == (FORMAT, FORMAT_VERSION):
            return EngineRecord(path, str(fields["xxh3_128"]), dict(fields["built_from"]))
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        pass
    return None


def write_record(engine_file: Path, plan: bytes, facts: Mapping[str, str]) -> None:
    fields = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "xxh3_128": xxhash.xxh3_128_hexdigest(plan),
        "built_from": dict(facts),
    }
    write_atomically(record_path(engine_file), json.dumps(fields, indent=2).encode(), b"\n")
