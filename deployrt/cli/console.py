"""What the commands write to the terminal: the log, progress bars, tables and JSON."""

from __future__ import annotations

import io
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TextIO

from tqdm import tqdm

from deployrt.jobs.progress import OnProgress, Progress
from deployrt.jobs.text import json_text, printable
from deployrt.log import logger


def say(*lines: str, stdout: TextIO) -> None:
    """Print lines of results without tearing a progress bar."""
    from deployrt.jobs.sinks.files import writing

    text = "\n".join(map(printable, lines))
    with writing("to stdout"):
        if stdout.isatty():
            tqdm.write(text, file=stdout)
        else:
            print(text, file=stdout, flush=True)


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


@contextmanager
def progress_bars() -> Iterator[OnProgress]:
    """A job's ``progress`` callback, which shows a bar for each stage in turn."""
    with ExitStack() as shown:
        bar: tqdm

        def show(progress: Progress) -> None:
            nonlocal bar
            if progress.done:
                bar.update()
            else:
                shown.close()
                bar = shown.enter_context(
                    progress_bar(progress.total, progress.unit, progress.stage)
                )

        yield show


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
