"""Writing files so that no crash, full disk or second process can leave half of one."""

from __future__ import annotations

import glob
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash

from deployrt.log import logger

_MAX_STEM_BYTES = 200  # A file name holds 255, and a staging name adds to its stem.


def staging_path(target: Path, suffix: str = "") -> Path:
    """A hidden, random name beside ``target``. Create it with ``open("xb")`` or ``mkdir``.

    One name is tried, where ``tempfile`` on Windows before Python 3.13 tries names for hours in a
    folder that denies writing. What is made gets ordinary permissions, not private ones.
    """
    return target.with_name(f".{_stem(target)}.{uuid.uuid4().hex[:12]}.partial{suffix}")


@contextmanager
def staged_file(target: Path, suffix: str = "") -> Iterator[Path]:
    """An empty file to fill. It replaces ``target`` if the block succeeds, and is removed if not.

    ``suffix`` is for writers that choose a format by the name.
    """
    staged = staging_path(target, suffix)
    staged.open("xb").close()
    try:
        yield staged
        with staged.open("rb+") as file:
            os.fsync(file.fileno())
        os.replace(staged, target)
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


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Wait until no other process or thread is making ``path``.

    The lock only saves work, since writes are atomic. So where it cannot be had, go on without.
    """
    import filelock

    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"))
    try:
        try:
            lock.acquire(timeout=2)
        except filelock.Timeout:
            logger.info("Waiting for another process, which is building %s", path)
            lock.acquire()
    except (OSError, NotImplementedError) as error:
        logger.debug("Cannot lock %s: %s", path, error)
    try:
        if lock.is_locked:
            for left_by_a_kill in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
                with suppress(OSError):
                    left_by_a_kill.unlink()
        yield
    finally:
        lock.release()


def _stem(target: Path) -> str:
    name = os.fsencode(target.name)
    return target.name if len(name) <= _MAX_STEM_BYTES else xxhash.xxh3_128_hexdigest(name)
