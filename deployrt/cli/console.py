"""What the commands write to the terminal: the log, progress bars, tables and JSON."""

from __future__ import annotations

import io
import json
import logging
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from deployrt.log import logger

# Control characters, the stand-ins for bytes that are not UTF-8, and line separators.
_ESCAPED_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")
_DIRECTION_OVERRIDES = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")


def printable(text: object, keep_lines: bool = False) -> str:
    """Spell out what would steer a terminal or fake a line, so that names stay plain text."""
    if keep_lines:
        first, *rest = map(printable, str(text).split("\n"))
        return "\n".join([first, *(line if line[:1] == " " else f"  {line}" for line in rest)])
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


def say(line: str) -> None:
    """Print a line of results without tearing a progress bar."""
    if sys.stdout.isatty():
        tqdm.write(line, file=sys.stdout)
    else:
        print(line, flush=True)


def json_text(record: dict[str, Any], indent: int | None = None) -> str:
    """ASCII JSON with no lone surrogate, which strict parsers refuse."""
    text = json.dumps(record, indent=indent)
    if "\\ud" not in text:
        return text
    raw = json.dumps(record, ensure_ascii=False)
    spelled = re.sub("[\ud800-\udfff]", lambda match: "\\" + _spelled(match[0]), raw)
    return json.dumps(json.loads(spelled), indent=indent)


def print_json(record: dict[str, Any]) -> None:
    print(json_text(record, indent=2))


def print_table(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print(indent + "  ".join(padded).rstrip())


def readable_size(size: int) -> str:
    return tqdm.format_sizeof(size, "B")


def progress_bar(total: int | None, unit: str, description: str = "") -> tqdm:
    """A bar on stderr, shown only on a terminal."""
    return tqdm(total=total, unit=unit, desc=printable(description), disable=None, leave=False)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        tqdm.write(level + printable(self.format(record), keep_lines=True), file=sys.stderr)


@contextmanager
def console() -> Iterator[None]:
    """Send deployrt's log to stderr, and let stdout take any name in any locale."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    handler, level, propagate = _StderrHandler(), logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False  # Paddle adds a handler to the root logger.
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
