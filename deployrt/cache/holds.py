"""Showing every process which entries are in use, so that none of those is evicted.

A hold is a shared lock on the entry itself. It needs no write access, and a kill ends it.
"""

from __future__ import annotations

import os
import sys
import time
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from deployrt.cache.files import lock_path

# On Windows an open file cannot be replaced. So nothing is held, and recent use stands in for it.
CAN_HOLD = sys.platform != "win32"
RECENT_SECONDS = 24 * 3600

if CAN_HOLD:
    import fcntl


class Hold:
    """Keeps a file or folder in the cache until the last reference to this is dropped."""

    def __init__(self, descriptor: int) -> None:
        weakref.finalize(self, os.close, descriptor).atexit = False
        fcntl.flock(descriptor, fcntl.LOCK_SH)


# By device and inode, so that a hundred copies of a model cost no more descriptors than one.
_holds: weakref.WeakValueDictionary[tuple[int, int], Hold] = weakref.WeakValueDictionary()


def hold(path: Path) -> Hold | None:
    """Note that ``path`` is used now. ``None`` if it is missing or cannot be locked."""
    with suppress(OSError):
        status, stamp = path.stat(), _stamp(path)
        with suppress(OSError):
            os.utime(stamp, ns=(time.time_ns(), stamp.stat().st_mtime_ns))
        if CAN_HOLD:
            identity = status.st_dev, status.st_ino
            held = _holds[identity] = _holds.get(identity) or Hold(_open(path))
            return held
    return None


def last_used(path: Path) -> float:
    status = _stamp(path).stat()
    # Listing the cache reads every entry, which may move its access time but not its change time.
    return status.st_ctime if CAN_HOLD else status.st_atime


@contextmanager
def claimed(path: Path) -> Iterator[bool]:
    """Whether nothing uses ``path``. If so, nothing starts to until the block ends."""
    if not CAN_HOLD:
        yield time.time() - last_used(path) > RECENT_SECONDS
        return
    with ExitStack() as stack:
        descriptor = _open(path)
        stack.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Closing would not unlock it if another thread has forked meanwhile.
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
            unused = True
        except BlockingIOError:
            unused = False
        except OSError:  # A network file system may not lock it.
            unused = time.time() - last_used(path) > RECENT_SECONDS
        yield unused


def _stamp(path: Path) -> Path:
    """Where a use is noted. Touching an entry that is part of a container's image would copy it."""
    lock = lock_path(path)
    return lock if lock.is_file() else path


def _open(path: Path) -> int:
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK)
