"""The application that ``deployrt serve`` runs."""

from __future__ import annotations

import deployrt.serving.extra  # noqa: F401

# isort: split

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from deployrt import __version__
from deployrt.compat.outer.server import SimpleServer, batched
from deployrt.errors import OptionError
from deployrt.serving import payloads
from deployrt.serving.limits import ServerLimits
from deployrt.serving.service import Predict
from deployrt.vision.detection.model import Detector


def create_app(
    models: Mapping[str, Detector | Sequence[Detector]], limits: ServerLimits | None = None
) -> FastAPI:
    """Serve ``models`` by name. The first also answers ``/predict``. The caller closes them.

    A list holds replicas of one model, which run at the same time.
    """
    check_names(models)
    listed = {
        name: list(one) if isinstance(one, Sequence) else [one] for name, one in models.items()
    }
    for name, replicas in listed.items():
        if not replicas or not all(isinstance(replica, Detector) for replica in replicas):
            raise OptionError(f"{name} must be a loaded model, or a list of replicas of one")
    return _DetectionServer(listed, limits)


def check_names(names: Iterable[str]) -> None:
    if not names:
        raise OptionError("A server needs at least one model")
    for name in names:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise OptionError(
                f"{name!r} cannot name a model in a URL. Use letters, digits, '_', '-' and '.'."
            )


class _DetectionServer(SimpleServer):
    def __init__(self, models: dict[str, list[Detector]], limits: ServerLimits | None) -> None:
        super().__init__(limits=limits, title="deployrt", version=__version__)
        self._models = models
        self._predictors: dict[str, Predict] = {}
        upload: dict[str, Any] = {
            "response_model": payloads.Prediction,
            "responses": payloads.REFUSALS,
            "openapi_extra": payloads.UPLOAD_OPENAPI,
        }
        self.post("/predict", **upload)(self.predict)
        self.post("/v1/models/{name}/predict", **upload)(self.predict_by_name)
        self.get("/v1/models")(self.list_models)
        self.get("/health")(self.health)
        self.get("/metrics", response_class=Response)(self.metrics)
        for name, replicas in models.items():
            self._predictors[name] = self._service.add(name, replicas)
            self._add_base64_route(f"/fd/{name}", name, batched(self._predictors[name]))

    async def predict(self, request: Request) -> Response:
        """Find the objects in an image with the first model."""
        return await self.predict_by_name(next(iter(self._models)), request)

    async def predict_by_name(self, name: str, request: Request) -> Response:
        """Find the objects in an image."""
        if name not in self._models:
            raise HTTPException(404, f"There is no such model, only {', '.join(self._models)}")
        async with self._service.handle(name, request) as body:
            answer = await self._predictors[name](*await payloads.read_upload(request, body))
            return JSONResponse(payloads.prediction_record(name, answer))

    async def list_models(self) -> dict[str, Any]:
        """Each model's backend, default thresholds and class names."""
        return {"models": [_describe(*named) for named in self._models.items()]}

    async def health(self) -> dict[str, Any]:
        """200 while every model is loaded, also when the queue is full. Otherwise 503."""
        closed = [
            name
            for name, replicas in self._models.items()
            if not all(replica.initialized for replica in replicas)
        ]
        if closed:
            raise HTTPException(503, f"These models have been closed: {', '.join(closed)}")
        return {"status": "ok", "models": list(self._models)}

    async def metrics(self) -> Response:
        """Metrics in Prometheus's text format."""
        text = generate_latest(self._service.metrics.registry)
        return Response(text, media_type=CONTENT_TYPE_LATEST)


def _describe(name: str, replicas: list[Detector]) -> dict[str, Any]:
    model = replicas[0]
    return {
        "name": name,
        "replicas": len(replicas),
        "family": model.spec.family,
        "backend": model.report.chosen.backend,
        "precision": model.report.chosen.precision,
        "conf_threshold": model.nms.score_threshold,
        "nms_iou_threshold": model.nms.iou_threshold,
        "labels": model.labels,
    }
