"""How much of the processor this process was given, by its affinity and its cgroup's quota."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

_ROOT = Path("/")  # Holds proc and sys.
# Pools that obey affinity, but count the whole machine under a quota.
_POOL_VARIABLES = ("OPENCV_FOR_THREADS_NUM", "OPENBLAS_NUM_THREADS")


def usable_cores() -> int:
    """How many threads can run at once. Size every pool by this."""
    cores = len(_affinity())
    return min(cores, quota() or cores)


def backend_threads() -> int:
    """The threads for a backend, or 0 if it has the whole machine and so may choose for itself.

    Like the backends, it counts a core with two hardware threads once.
    """
    allowed = _affinity()
    if allowed == set(range(os.cpu_count() or 1)) and usable_cores() == len(allowed):
        return 0
    siblings = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    physical = {_read(_ROOT / siblings.format(cpu)) or cpu for cpu in allowed}
    return min(len(physical), usable_cores())


def limit_library_pools() -> None:
    """Hold OpenCV and NumPy to the quota. For a program's start, before it imports them."""
    if usable_cores() < len(_affinity()):
        for name in _POOL_VARIABLES:
            os.environ.setdefault(name, str(usable_cores()))


@cache
def quota() -> int | None:
    """The cores that ``docker --cpus``, Kubernetes or systemd's CPUQuota allow, rounded up."""
    return min(filter(None, map(_quota_of, _cgroup_folders())), default=None)


def _affinity() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def _cgroup_folders() -> Iterator[Path]:
    """The process's cgroups of both versions, and those above them, whose quotas also bind it."""
    groups = {}
    for line in _read(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _read(_ROOT / "proc/self/mountinfo").split("\n"):
        mount, _, filesystem = line.partition(" - ")
        if group := groups.get(filesystem.partition(" ")[0]):
            # A container mounts only its own part of the tree.
            top, mount_point = mount.split(" ")[3:5]
            below = group.relative_to(top) if group.is_relative_to(top) else PurePosixPath()
            for part in (below, *below.parents):
                yield _ROOT / mount_point.lstrip("/") / part


def _quota_of(folder: Path) -> int | None:
    numbers = _read(folder / "cpu.max").split() or [
        _read(folder / name) for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")
    ]
    if not all(map(str.isdecimal, numbers)):  # No limit is "max" or -1.
        return None
    allowed, period = map(int, numbers)
    return math.ceil(allowed / period)


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""
