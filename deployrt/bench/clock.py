"""Timing several things in turns, so that a noisy machine slows them all alike."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

Task = Callable[[], object]


class Timing(NamedTuple):
    median_ms: float
    p99_ms: float
    runs: int

    @classmethod
    def of(cls, seconds: list[float]) -> Timing:
        median, p99 = np.percentile(seconds, [50, 99]) * 1e3
        return cls(float(median), float(p99), len(seconds))


def time_in_turns(tasks: Mapping[str, Task], seconds: float, rounds: int = 5) -> dict[str, Timing]:
    """Give each task about ``seconds``. A turn's first run only warms the caches."""
    times: dict[str, list[float]] = {name: [] for name in tasks}
    for _ in range(rounds):
        for name, task in tasks.items():
            task()
            start = time.perf_counter()
            deadline = start + seconds / rounds
            while True:
                task()
                end = time.perf_counter()
                times[name].append(end - start)
                if end >= deadline:
                    break
                start = time.perf_counter()
    return {name: Timing.of(taken) for name, taken in times.items()}
