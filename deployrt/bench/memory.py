"""How much memory this process holds."""

from __future__ import annotations

import sys
from pathlib import Path

from deployrt.cuda.driver import Driver


def host_megabytes(peak: bool = False) -> float | None:
    """Resident memory, with that of child processes, where Paddle Inference runs. Linux only."""
    if sys.platform != "linux":
        return None
    lists = Path("/proc/self/task").glob("*/children")
    processes = ["self", *(child for listed in lists for child in listed.read_text().split())]
    field = "VmHWM:" if peak else "VmRSS:"
    lines = (
        line for p in processes for line in Path("/proc", p, "status").read_text().splitlines()
    )
    return sum(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def device_megabytes(driver: Driver) -> float:
    """All that is in use on the GPU, by any process."""
    with driver:
        return (driver.gpu.memory - driver.free_memory()) / 1e6
