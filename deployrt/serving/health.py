"""Whether models can run, for the routes that probes ask."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable

from fastapi import HTTPException

from deployrt.serving.replica import Replica
from deployrt.serving.served import Served

PROBE_WAIT_SECONDS = 0.5  # Kubernetes gives a health check one second.


async def check_health(models: Iterable[Served]) -> None:
    """Raise a 503 unless every replica can run."""
    replicas = [(served.name, one) for served in models for one in served.replicas]
    for _, replica in replicas:
        replica.probe()
    deadline = time.monotonic() + PROBE_WAIT_SECONDS
    while any(one.probing for _, one in replicas) and time.monotonic() < deadline:
        await asyncio.sleep(0.01)
    faults = {f"{name} {fault}" for name, one in replicas if (fault := _fault(one))}
    if faults:
        raise HTTPException(503, f"These models cannot run: {', '.join(sorted(faults))}")


def _fault(replica: Replica) -> str | None:
    if not replica.model.initialized:
        return "has been closed"
    if replica.hung:
        return "hangs"
    return "fails (see the server's log)" if replica.failing else None
