"""The cache's size limit: from the environment, saved in the cache, or the default."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from deployrt.cache.files import write_atomically
from deployrt.errors import OptionError
from deployrt.log import warn_once

LIMIT_VARIABLE = "DEPLOYRT_CACHE_LIMIT"
DEFAULT_LIMIT = 10 * 10**9
NO_LIMIT = 2**63 - 1

_FILE_NAME = "deployrt-limit.json"
_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,9})?)\s*(?:([kmgt])(i?))?b?", re.ASCII)


class _Saved(msgspec.Struct):
    version: Literal[1]
    limit: Annotated[int, msgspec.Meta(ge=0)]


def parse_size(text: str, name: str) -> int:
    """The bytes in "500MB", "1.5 GiB" or "none". ``name`` says where the text came from."""
    typed = text.strip().lower()
    if typed == "none":
        return NO_LIMIT
    if (match := _SIZE.fullmatch(typed)) is None:
        raise OptionError(f"{name} must be a size such as 500MB or 2GiB, or none, not {text!r:.40}")
    number, prefix, binary = match.groups()
    unit = (1024 if binary else 1000) ** ("kmgt".index(prefix) + 1 if prefix else 0)
    return min(round(float(number) * unit), NO_LIMIT)


def limit_from_environment() -> int | None:
    text = os.environ.get(LIMIT_VARIABLE)
    return parse_size(text, LIMIT_VARIABLE) if text else None


def saved_limit(root: Path) -> int:
    path = root / _FILE_NAME
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Saved).limit
    except (FileNotFoundError, NotADirectoryError):
        return DEFAULT_LIMIT
    except (OSError, ValueError, msgspec.DecodeError) as error:
        # It may have been above the default, which would then cost the user engines.
        warn_once(
            f"Cannot read the cache's limit from {path} ({error}), so nothing is evicted. "
            "Run deployrt cache limit SIZE."
        )
        return NO_LIMIT


def save_limit(root: Path, limit: int) -> None:
    root.mkdir(parents=True, exist_ok=True)
    write_atomically(root / _FILE_NAME, msgspec.json.encode(_Saved(1, limit)))
