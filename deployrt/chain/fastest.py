"""Timing the CPU backends once per model and machine."""

from __future__ import annotations

import statistics
import time
from collections.abc import Sequence
from contextlib import closing, suppress

from deployrt.backends.base import LoadRequest
from deployrt.cache import make_key
from deployrt.chain.order import Candidate
from deployrt.chain.processor import processor
from deployrt.chain.proof import prove
from deployrt.cores import usable_cores
from deployrt.errors import BackendError
from deployrt.log import logger

_MIN_RUNS = 5
_MIN_SECONDS = 0.5


def fastest_first(candidates: Sequence[Candidate], request: LoadRequest) -> list[Candidate]:
    """Move the fastest candidate to the front. The choice is remembered in the cache."""
    versions = {}
    for candidate in candidates:
        with suppress(BackendError):
            versions[candidate.name] = candidate.probe()

    def race() -> bytes:
        times = {one.name: _seconds(one, request) for one in candidates if one.name in versions}
        logger.info(
            "Network times: %s", ", ".join(f"{n} {s * 1e3:.1f} ms" for n, s in times.items())
        )
        return min(times, key=times.__getitem__, default="").encode()

    model = request.store
    shapes = {name: known.opt for name, known in request.shapes.items()}
    threads = request.option.cpu_thread_num, usable_cores()
    key = make_key(model.key, shapes, versions, threads, processor())
    winner = model.cache.get_or_build("fastest", key, race, model.source.name).decode()
    return sorted(candidates, key=lambda candidate: candidate.name != winner)


def _seconds(candidate: Candidate, request: LoadRequest) -> float:
    times: list[float] = []
    try:
        with closing(candidate.load(request)) as session:
            feeds = prove(session, request, candidate)
            while len(times) < _MIN_RUNS or sum(times) < _MIN_SECONDS:
                start = time.perf_counter()
                session.infer(feeds)
                times.append(time.perf_counter() - start)
    except Exception as error:  # If every backend fails, the walk that follows says why.
        logger.info("%s is out of the race: %s", candidate.name, error)
        return float("inf")
    return statistics.median(times)
