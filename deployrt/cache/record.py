"""The file format of a cache entry: a fixed prefix, a JSON header, then the payload."""

from __future__ import annotations

import json
import os
import struct
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import xxhash

from deployrt.cache.files import write_atomically

FORMAT_VERSION = 1
MAX_HEADER_BYTES = 1 << 20
_MAGIC = b"DEPLOYRT"
# Magic, format version, header size, payload size, checksum of header and payload.
_PREFIX = struct.Struct("<8sIIQ16s")


class BadRecord(Exception):
    """The file is not a whole, unaltered entry of this format version."""


class Header(msgspec.Struct):
    kind: str
    key: str
    label: str
    facts: dict[str, Any]


def write_record(path: Path, header: Header, payload: bytes) -> None:
    # Unlike msgspec's JSON, the standard library's takes a label with a name that is not UTF-8.
    text = json.dumps(msgspec.structs.asdict(header)).encode()
    prefix = _PREFIX.pack(_MAGIC, FORMAT_VERSION, len(text), len(payload), _checksum(text, payload))
    write_atomically(path, prefix, text, payload)


def read_record(path: Path) -> tuple[Header, bytes]:
    with path.open("rb") as file:
        text, size, checksum = _read_start(file)
        payload = file.read(size)
    if _checksum(text, payload) != checksum:
        raise BadRecord("its checksum is wrong")
    return _parse_header(text), payload


def read_header(path: Path) -> Header:
    """The header alone, for listings. Its checksum is not verified."""
    with path.open("rb") as file:
        return _parse_header(_read_start(file)[0])


def _read_start(file: BinaryIO) -> tuple[bytes, int, bytes]:
    prefix = file.read(_PREFIX.size)
    if len(prefix) < _PREFIX.size:
        raise BadRecord("it is cut short" if prefix else "it is empty")
    magic, version, header_size, size, checksum = _PREFIX.unpack(prefix)
    if magic != _MAGIC:
        raise BadRecord("it is not a deployrt cache entry")
    if version != FORMAT_VERSION:
        raise BadRecord(f"it has format version {version}, and this release reads {FORMAT_VERSION}")
    expected = _PREFIX.size + header_size + size
    if header_size > MAX_HEADER_BYTES or os.fstat(file.fileno()).st_size != expected:
        raise BadRecord("its size is wrong")
    return file.read(header_size), size, checksum


def _parse_header(text: bytes) -> Header:
    try:
        return msgspec.convert(json.loads(text), Header)
    except (ValueError, RecursionError, msgspec.ValidationError):
        raise BadRecord("its header is damaged") from None


def _checksum(text: bytes, payload: bytes) -> bytes:
    digest = xxhash.xxh3_128(text)
    digest.update(payload)
    return digest.digest()
