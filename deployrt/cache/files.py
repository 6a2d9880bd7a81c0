"""Writing files so that no crash, full disk or second process can leave half of one."""

from __future__ import annotations

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash

from deployrt.log import logger

_STAGING_NAME = re.compile(r"\.(.*)\.[0-9a-f]{12}\.partial", re.DOTALL)
_MAX_STEM_BYTES = 200  # A file name holds 255, and a staging name adds to its stem.


def staging_path(target: Path, suffix: str = "") -> Path:
    """A hidden, random name beside ``target``. Create it with ``open("xb")`` or ``mkdir``.

    One name is tried, where ``tempfile`` on Windows before Python 3.13 tries names for hours in a
    folder that denies writing. What is made gets ordinary permissions, not private ones.
    """
    return target.with_name(f".{_stem(target)}.{uuid.uuid4().hex[:12]}.partial{suffix}")


def staged_in(folder: Path, stem: str | None = None) -> list[Path]:
    """What has a staging name in ``folder``: all of it, or that of one target."""
    try:
        names = [name for name in os.listdir(folder) if name.endswith(".partial")]
    except OSError:
        return []
    matches = filter(None, map(_STAGING_NAME.fullmatch, names))
    return [folder / match[0] for match in matches if stem in (None, match[1])]


@contextmanager
def staged_file(target: Path, suffix: str = "") -> Iterator[Path]:
    """An empty file to fill. It replaces ``target`` if the block succeeds, and is removed if not.

    ``suffix`` is for writers that choose a format by the name.
    """
    staged = staging_path(target, suffix)
    staged.open("xb").close()
    try:
        yield staged
        put_in_place(staged, target)
    finally:
        with suppress(OSError):
            staged.unlink()


@contextmanager
def staging_folder(target: Path) -> Iterator[Path]:
    """An empty folder beside ``target``. Whatever the block does not move away is removed."""
    folder = staging_path(target)
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def put_in_place(finished: Path, target: Path) -> None:
    """Rename a file once its content is on disk, or a power cut could leave the name alone."""
    with finished.open("rb+") as file:
        os.fsync(file.fileno())
    os.replace(finished, target)


def write_atomically(path: Path, *chunks: bytes | memoryview) -> None:
    """Replace ``path`` with the chunks, or leave it as it was."""
    with staged_file(path) as staged, staged.open("wb") as file:
        for chunk in chunks:
            file.write(chunk)


def write_problem(folder: Path) -> str | None:
    """Create ``folder`` and write into it. Returns why that failed, if it did."""
    probe = staging_path(folder / "probe")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with probe.open("xb") as file:
            file.write(b"deployrt")
    except OSError as error:
        return error.strerror or str(error)
    finally:
        with suppress(OSError):
            probe.unlink()
    return None


def lock_path(target: Path) -> Path:
    return target.with_name(f".{_stem(target)}.lock")


@contextmanager
def sole_writer(path: Path, required: bool = False) -> Iterator[None]:
    """Wait until no other process or thread is making ``path``, and remove what killed ones left.

    Where writes are atomic the lock only saves work. So unless it is ``required``, go on without
    one that cannot be had.
    """
    import filelock

    lock = filelock.FileLock(lock_path(path))
    try:
        try:
            lock.acquire(timeout=2)
        except filelock.Timeout:
            logger.info("Waiting for another process, which is making %s", path)
            lock.acquire()
    except (OSError, NotImplementedError) as error:
        if required:
            raise
        logger.debug("Cannot lock %s: %s", path, error)
    try:
        if lock.is_locked:
            for left_by_a_kill in staged_in(path.parent, _stem(path)):
                with suppress(OSError):
                    remove(left_by_a_kill)
        yield
    finally:
        lock.release()


def is_being_made(staged: Path) -> bool | None:
    """Whether a ``sole_writer`` is at work on its target. ``None`` if there never was one."""
    import filelock

    lock = staged.with_name(f"{staged.name.rsplit('.', 2)[0]}.lock")
    if not lock.is_file():
        return None
    try:
        with filelock.FileLock(lock, timeout=0):
            return False
    except filelock.Timeout:
        return True
    except NotImplementedError:
        return None


def remove(path: Path) -> None:
    """Remove a file or a folder. Of a link, only the link goes."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def size_of(path: Path) -> int:
    """The bytes in a file or a folder, which another process may be changing."""
    total = 0
    with suppress(OSError):
        for file in (path, *path.rglob("*")):
            total += file.stat().st_size if file.is_file() else 0
    return total


def _stem(target: Path) -> str:
    name = os.fsencode(target.name)
    return target.name if len(name) <= _MAX_STEM_BYTES else xxhash.xxh3_128_hexdigest(name)
