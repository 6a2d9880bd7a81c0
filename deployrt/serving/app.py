"""The application that ``deployrt serve`` runs."""

from __future__ import annotations

import deployrt.serving.extra  # noqa: F401

# isort: split

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from deployrt import __version__
from deployrt.errors import OptionError
from deployrt.results.names import class_name
from deployrt.serving import openapi, payloads
from deployrt.serving.access import Access
from deployrt.serving.base import Server, batched
from deployrt.serving.health import check_health
from deployrt.serving.keywords import shared_out
from deployrt.serving.kserve import Endpoint, KServe, no_such_route
from deployrt.serving.limits import ServerLimits
from deployrt.serving.page import page
from deployrt.serving.served import Served, named
from deployrt.vision.model import Model


def create_app(
    models: Mapping[str, Model[Any] | Sequence[Model[Any]]],
    limits: ServerLimits | None = None,
    *,
    defaults: Mapping[str, Any] | None = None,
    api_key: str | None = None,
    cors_origins: Iterable[str] | str = (),
) -> FastAPI:
    """Serve ``models`` by name. The first also answers ``/predict``. The caller closes them.

    A list holds replicas of one model, which run at the same time. ``defaults`` are parameters,
    such as ``conf_threshold`` and ``classes``, for the requests that leave them out.
    """
    check_names(models)
    listed = {
        name: list(one) if isinstance(one, Sequence) else [one] for name, one in models.items()
    }
    for name, replicas in listed.items():
        if not replicas or not all(isinstance(replica, Model) for replica in replicas):
            raise OptionError(f"{name} must be a loaded model, or a list of replicas of one")
    return ModelServer(listed, limits, defaults or {}, Access(api_key, cors_origins))


def check_names(names: Iterable[str]) -> None:
    if not names:
        raise OptionError("A server needs at least one model")
    for name in names:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise OptionError(
                f"{name!r} cannot name a model in a URL. Use letters, digits, '_', '-' and '.'."
            )


class ModelServer(Server):
    def __init__(
        self,
        models: dict[str, list[Model[Any]]],
        limits: ServerLimits | None,
        defaults: Mapping[str, Any],
        access: Access,
    ) -> None:
        super().__init__(limits=limits, title="deployrt", version=__version__)
        self._access, self._guarded = access, access.around(super().__call__)
        own = shared_out(defaults, {name: replicas[0] for name, replicas in models.items()})
        self._served = {
            name: self._service.add(name, replicas, own[name]) for name, replicas in models.items()
        }
        served = list(self._served.values())
        self.post("/predict", **openapi.describe_upload(served[:1]))(self.predict)
        for one in served if len(served) > 1 else ():  # So that each has its own schema.
            path = f"/v1/models/{one.name}/predict"
            self.post(path, **openapi.describe_upload([one]))(self._route_to(one.name))
        by_name = openapi.describe_upload(served)
        self.post("/v1/models/{name}/predict", **by_name)(self.predict_by_name)
        self.get("/v1/models")(self.list_models)
        self.get("/health")(self.health)
        self.head("/health", include_in_schema=False)(self.health)
        self.get("/metrics", response_class=Response)(self.metrics)
        for one in served:
            self._add_base64_route(f"/fd/{one.name}", one.name, batched(one))
        self._kserve = KServe(self._served, self._service)
        self._kserve.add_routes(self)
        # Only where nothing else matches, so that a program can add a page of its own.
        last = [Route("/", page), Route("/v2/{rest:path}", no_such_route, methods=["GET", "POST"])]
        self.router.default = Router(last, redirect_slashes=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._guarded(scope, receive, send)

    def with_direct_uploads(self) -> ASGIApp:
        """This application, with uploads taken straight to their endpoints, which need nothing of
        FastAPI but its answers to errors. Middleware would miss them, and so rules that out."""
        if self.user_middleware:
            return self
        direct: dict[str, Endpoint] = {"/predict": self.predict, **self._kserve.upload_routes()}
        direct |= {f"/v1/models/{name}/predict": self._route_to(name) for name in self._served}
        routed = super().__call__

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            if scope.get("method") != "POST" or not (endpoint := direct.get(scope["path"])):
                return await routed(scope, receive, send)
            request = Request(scope, receive)
            try:
                response = await endpoint(request)
            except HTTPException as error:
                response = await http_exception_handler(request, error)
            await response(scope, receive, send)

        return self._access.around(app)

    def _route_to(self, name: str) -> Endpoint:
        async def predict(request: Request) -> Response:
            return await self.predict_by_name(name, request)

        return predict

    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        if self._access.key:
            openapi.require_key(document)
        return document

    async def predict(self, request: Request) -> Response:
        """Run the first model on an image."""
        return await self.predict_by_name(next(iter(self._served)), request)

    async def predict_by_name(self, name: str, request: Request) -> Response:
        """Run a model on an image."""
        respond = partial(_respond, named(self._served, name))
        return await self._service.handle(name, request, respond)

    async def list_models(self) -> dict[str, Any]:
        """Each model's task, backend, default parameters and class names."""
        return {"models": [_describe(served) for served in self._served.values()]}

    async def health(self) -> dict[str, Any]:
        """200 while every model can run, also when the queue is full. Otherwise 503."""
        await check_health(self._served.values())
        return {"status": "ok", "models": list(self._served)}

    async def metrics(self) -> Response:
        """Metrics in Prometheus's text format."""
        text = generate_latest(self._service.metrics.registry)
        return Response(text, media_type=CONTENT_TYPE_LATEST)


async def _respond(served: Served, request: Request, body: bytes) -> Response:
    image, in_body = await payloads.read_upload(request, body)
    asked = served.keywords.asked(request.scope["query_string"], in_body)
    return await served.answer(request, image, asked, payloads.prediction_response)


def _describe(served: Served) -> dict[str, Any]:
    model, defaults = served.model, dict(served.keywords.defaults)
    if "classes" in defaults:
        defaults["classes"] = [class_name(model.labels, one) for one in defaults["classes"]]
    chosen = model.report.chosen  # Never kept: a model may move to another backend.
    return {
        "name": served.name,
        "replicas": len(served.replicas),
        "task": model.task,
        "family": model.spec.family,
        "backend": chosen.backend,
        "precision": chosen.precision,
        **{name: defaults.get(name, own) for name, own in model.keywords.items()},
        "defaults": defaults,
        "labels": model.labels,
    }
