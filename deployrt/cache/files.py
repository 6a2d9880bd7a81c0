"""Writing files so that no crash, full disk or second process can leave half of one."""

from __future__ import annotations

import glob
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from deployrt.log import logger


def write_atomically(path: Path, *chunks: bytes | memoryview) -> None:
    """Replace ``path`` with the chunks, or leave it as it was."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:12]}.partial")
    try:
        with partial.open("xb") as file:
            for chunk in chunks:
                file.write(chunk)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        with suppress(OSError):
            partial.unlink()


def write_problem(folder: Path) -> str | None:
    """Create ``folder`` and write into it. Returns why that failed, if it did."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"deployrt")
    except OSError as error:
        return error.strerror or str(error)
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
