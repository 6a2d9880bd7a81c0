"""Putting outputs in place, so that no failure leaves a cut file or costs an earlier one."""

from __future__ import annotations

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from deployrt.log import logger


@contextmanager
def writing(name: object, *other_errors: type[Exception]) -> Iterator[None]:
    """Make a write error name its file."""
    errors: tuple[type[Exception], ...] = (OSError, *other_errors)
    try:
        yield
    except BrokenPipeError:
        raise
    except errors as error:
        reason = getattr(error, "strerror", None) or error
        raise OSError(f"Cannot write {name}: {reason}") from error


def is_stream(path: Path) -> bool:
    """Whether this is a pipe or a device, which can only be written to as it is."""
    is_descriptor = str(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    return is_descriptor or (os.path.exists(path) and not os.path.isfile(path))


def followed(path: Path) -> Path:
    """The file behind a link, since a rename would replace the link itself."""
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def holds_data(path: Path) -> bool:
    return os.path.exists(path) and os.path.getsize(path) > 0


def harmless_name(path: Path) -> Path:
    """``path`` if that would replace nothing, or else a name that says "incomplete"."""
    if not holds_data(path):
        return path
    tags = (f".incomplete{f'-{number}' * (number > 1)}" for number in count(1))
    names = (path.with_name(f"{path.stem}{tag}{path.suffix}") for tag in tags)
    return next(name for name in names if not os.path.lexists(name))


def incomplete_versions(path: Path) -> list[Path]:
    """The files that ``harmless_name`` has named after ``path``."""
    stem, suffix = glob.escape(path.stem), glob.escape(path.suffix)
    patterns = (f"{stem}.incomplete{number}{suffix}" for number in ("", "-[0-9]*"))
    return [found for pattern in patterns for found in path.parent.glob(pattern)]


def put_in_place(written: Path, path: Path, complete: bool) -> None:
    """Give a whole file its name. Only a complete one may replace an earlier file."""
    target = path if complete else harmless_name(path)
    with written.open("rb+") as file:
        os.fsync(file.fileno())
    with suppress(OSError):
        shutil.copymode(path, written)
    try:
        os.replace(written, target)
    except OSError as error:  # The name is a folder, a mount point, or open on Windows.
        spare = harmless_name(path)
        os.replace(written, spare)
        raise OSError(f"{error.strerror}. Its content is in {spare}") from error
    if target != path:
        say_incomplete(path, target)


def settle_grown(grown: Path, path: Path, complete: bool, has_results: bool) -> None:
    """For a closed file that was written under ``harmless_name(path)``."""
    if grown == path:
        return
    if complete:
        with writing(path):
            put_in_place(grown, path, complete)
    elif has_results:
        say_incomplete(path, grown)
    else:
        discard(grown)


def say_incomplete(path: Path, kept_in: Path) -> None:
    logger.warning("The earlier %s is unchanged. This run's part of it is in %s", path, kept_in)


def discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
