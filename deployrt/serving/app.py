"""The application that ``deployrt serve`` runs."""

from __future__ import annotations

import deployrt.serving.extra  # noqa: F401

# isort: split

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from deployrt import __version__
from deployrt.errors import OptionError
from deployrt.serving import payloads
from deployrt.serving.base import Server, batched
from deployrt.serving.limits import ServerLimits
from deployrt.serving.replica import Replica
from deployrt.serving.served import Served
from deployrt.vision.model import Model

PROBE_WAIT_SECONDS = 0.5  # Kubernetes gives a health check one second.

Endpoint = Callable[[Request], Awaitable[Response]]


def create_app(
    models: Mapping[str, Model[Any] | Sequence[Model[Any]]], limits: ServerLimits | None = None
) -> FastAPI:
    """Serve ``models`` by name. The first also answers ``/predict``. The caller closes them.

    A list holds replicas of one model, which run at the same time.
    """
    check_names(models)
    listed = {
        name: list(one) if isinstance(one, Sequence) else [one] for name, one in models.items()
    }
    for name, replicas in listed.items():
        if not replicas or not all(isinstance(replica, Model) for replica in replicas):
            raise OptionError(f"{name} must be a loaded model, or a list of replicas of one")
    return ModelServer(listed, limits)


def check_names(names: Iterable[str]) -> None:
    if not names:
        raise OptionError("A server needs at least one model")
    for name in names:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise OptionError(
                f"{name!r} cannot name a model in a URL. Use letters, digits, '_', '-' and '.'."
            )


class ModelServer(Server):
    def __init__(self, models: dict[str, list[Model[Any]]], limits: ServerLimits | None) -> None:
        super().__init__(limits=limits, title="deployrt", version=__version__)
        self._served = {name: self._service.add(name, one) for name, one in models.items()}
        firsts = [replicas[0] for replicas in models.values()]
        self.post("/predict", **payloads.describe_upload(firsts[:1]))(self.predict)
        by_name = payloads.describe_upload(firsts)
        self.post("/v1/models/{name}/predict", **by_name)(self.predict_by_name)
        self.get("/v1/models")(self.list_models)
        self.get("/health")(self.health)
        self.get("/metrics", response_class=Response)(self.metrics)
        for name, served in self._served.items():
            self._add_base64_route(f"/fd/{name}", name, batched(served))

    def upload_routes(self) -> dict[str, Endpoint]:
        """By path, the endpoints that need nothing of FastAPI but its answers to errors."""
        named = {f"/v1/models/{n}/predict": partial(self.predict_by_name, n) for n in self._served}
        return {"/predict": self.predict, **named}

    async def predict(self, request: Request) -> Response:
        """Find the objects in an image with the first model."""
        return await self.predict_by_name(next(iter(self._served)), request)

    async def predict_by_name(self, name: str, request: Request) -> Response:
        """Find the objects in an image."""
        if name not in self._served:
            raise HTTPException(404, f"There is no such model, only {', '.join(self._served)}")
        return await self._service.handle(name, request, partial(_respond, self._served[name]))

    async def list_models(self) -> dict[str, Any]:
        """Each model's backend, default thresholds and class names."""
        return {"models": [_describe(served) for served in self._served.values()]}

    async def health(self) -> dict[str, Any]:
        """200 while every model can run, also when the queue is full. Otherwise 503."""
        replicas = [(name, one) for name, served in self._served.items() for one in served.replicas]
        for _, replica in replicas:
            replica.probe()
        deadline = time.monotonic() + PROBE_WAIT_SECONDS
        while any(one.probing for _, one in replicas) and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        faults = {f"{name} {fault}" for name, one in replicas if (fault := _fault(one))}
        if faults:
            raise HTTPException(503, f"These models cannot run: {', '.join(sorted(faults))}")
        return {"status": "ok", "models": list(self._served)}

    async def metrics(self) -> Response:
        """Metrics in Prometheus's text format."""
        text = generate_latest(self._service.metrics.registry)
        return Response(text, media_type=CONTENT_TYPE_LATEST)


async def _respond(served: Served, request: Request, body: bytes) -> Response:
    record = await served.predict(request, *await payloads.read_upload(request, body))
    return payloads.QuickJSON(payloads.prediction_record(served.name, record))


def _fault(replica: Replica) -> str | None:
    if not replica.model.initialized:
        return "has been closed"
    if replica.hung:
        return "hangs"
    return "fails (see the server's log)" if replica.failing else None


def _describe(served: Served) -> dict[str, Any]:
    model = served.model
    chosen = model.report.chosen  # Never kept: a model may move to another backend.
    return {
        "name": served.name,
        "replicas": len(served.replicas),
        "family": model.spec.family,
        "backend": chosen.backend,
        "precision": chosen.precision,
        **model.keywords,
        "labels": model.labels,
    }
