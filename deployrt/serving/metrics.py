"""What a server reports to Prometheus."""

from __future__ import annotations

import functools
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64)


class Metrics:
    """Each server has its own registry, so that a process may hold several."""

    def __init__(self, queue_length: Callable[[], int]) -> None:
        self.registry = registry = CollectorRegistry()
        requests = Counter(
            "deployrt_requests", "Prediction requests", ["model", "status"], registry=registry
        )
        seconds = Histogram(
            "deployrt_request_seconds",
            "Time from arrival to answer, of successful requests",
            ["model"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.batch_size = Histogram(
            "deployrt_batch_size",
            "Images in each call of the model",
            ["model"],
            buckets=_BATCH_SIZES,
            registry=registry,
        )
        Gauge(
            "deployrt_queue_length",
            "Requests being uploaded, waiting or running",
            registry=registry,
        ).set_function(queue_length)
        ProcessCollector(registry=registry)
        self._requests = functools.cache(requests.labels)
        self._seconds = functools.cache(seconds.labels)

    def count(self, model: str, status: int, seconds: float) -> None:
        self._requests(model, status).inc()
        if status == 200:
            self._seconds(model).observe(seconds)
