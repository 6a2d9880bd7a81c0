"""How many workers a cluster holds, and what each is given."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from deployrt.option import Backend, Device, RuntimeOption

# Workers scale better than threads, but each holds a copy of the model.
THREADS_PER_WORKER = 2


class Placement(NamedTuple):
    workers: int
    threads: int  # Of each worker's backend.
    cpus: float  # Reserved for each worker.
    gpus: float


def place(
    nodes: Sequence[Mapping[str, float]], option: RuntimeOption, workers: int | None, files: int
) -> Placement:
    """Fit workers to the nodes' resources: by default one a GPU, or enough to use every CPU."""
    wants_gpu = option.device == Device.GPU or option.backend == Backend.TRT
    gpus = sum(int(node.get("GPU", 0)) for node in nodes) if wants_gpu else 0
    asked_threads = max(option.cpu_thread_num, 0)
    if gpus:
        workers = min(workers or gpus, files)
        share = math.floor(1000 / math.ceil(workers / gpus)) / 1000
        return Placement(workers, asked_threads or THREADS_PER_WORKER, 0, share)

    # A cluster that scales up from a head with no CPUs has none to count yet.
    cpus = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1]
    cpus = cpus or [asked_threads or THREADS_PER_WORKER] * (workers or 1)

    def room(threads: int) -> int:
        return sum(count // threads for count in cpus)

    count = min(workers or max(room(asked_threads or THREADS_PER_WORKER), 1), files)
    widest = max((size for size in range(1, max(cpus) + 1) if room(size) >= count), default=0)
    threads = asked_threads or max(widest, 1)
    return Placement(count, threads, min(threads, widest), 0)
