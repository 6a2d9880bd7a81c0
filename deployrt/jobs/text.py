"""Names and messages as text that cannot steer a terminal or break a parser."""

from __future__ import annotations

import json
import re
import unicodedata
from typing import Any

from deployrt.errors import BackendError, NoBackendError
from deployrt.media.addresses import without_passwords

# Control characters, the stand-ins for bytes that are not UTF-8, and line separators.
_ESCAPED_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")
_DIRECTION_OVERRIDES = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")


def printable(text: object, keep_lines: bool = False) -> str:
    """Spell out what would steer a terminal or fake a line, so that names stay plain text.

    ``keep_lines`` is for messages, which also lose the passwords of any addresses.
    """
    if keep_lines:
        first, *rest = map(printable, without_passwords(str(text)).split("\n"))
        return "\n".join([first, *(line if line[:1] == " " else f"  {line}" for line in rest)])
    if str(text).isprintable():
        return str(text)
    return "".join(_spelled(letter) if _steers(letter) else letter for letter in str(text))


def _spelled(letter: str) -> str:
    # Python holds a file name's byte that is not UTF-8 as one of these.
    is_byte = "\udc80" <= letter <= "\udcff"
    return f"\\x{ord(letter) & 0xFF:02x}" if is_byte else ascii(letter)[1:-1]


def _steers(letter: str) -> bool:
    return (
        unicodedata.category(letter) in _ESCAPED_CATEGORIES
        or unicodedata.bidirectional(letter) in _DIRECTION_OVERRIDES
    )


def without_stand_ins(text: str) -> str:
    """A name as it reads back from ``json_text``."""
    return re.sub("[\ud800-\udfff]", lambda match: _spelled(match[0]), text)


def json_text(record: dict[str, Any], indent: int | None = None) -> str:
    """ASCII JSON with no lone surrogate, which strict parsers refuse."""
    text = json.dumps(record, indent=indent)
    if "\\ud" not in text:
        return text
    raw = json.dumps(record, ensure_ascii=False)
    spelled = re.sub("[\ud800-\udfff]", lambda match: "\\" + _spelled(match[0]), raw)
    return json.dumps(json.loads(spelled), indent=indent)


def event_text(event: dict[str, Any]) -> str:
    """A track's crossing, such as "line 1 in"."""
    gate = "line" if "line" in event else "zone"
    return f"{gate} {event[gate]} {event['way']}"


def reason_of(error: BackendError) -> str:
    """Why one pinned backend failed, on one line and without the chain's heading."""
    text = str(error)
    if isinstance(error, NoBackendError):
        text = re.split(r"\n  - [\w-]+: ", text, maxsplit=1)[-1]
    return " ".join(text.split())
