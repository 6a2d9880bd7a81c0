"""Checking stored JSON against the dataclass that it was written from."""

from __future__ import annotations

from reprlib import repr as shortened
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


def as_record(data: Any, kind: type[T], name: str) -> T:
    """Raises ``ValueError`` for a wrong type, or a key that is missing or unknown."""
    try:
        record = msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"{name}: {error}") from None
    _check_keys(data, msgspec.to_builtins(record), name)
    return record


def _check_keys(given: Any, read: Any, name: str) -> None:
    """msgspec passes over unknown keys and fills in defaults, which would hide a misspelling."""
    if isinstance(given, dict):
        for key in given.keys() - read.keys():
            raise ValueError(f"{name} has no setting {shortened(key)}")
        for key in read:
            if key not in given:
                raise ValueError(f"{name}.{key} is missing")
            _check_keys(given[key], read[key], f"{name}.{key}")
    elif isinstance(given, list):
        for given_item, read_item in zip(given, read, strict=True):
            _check_keys(given_item, read_item, name)
