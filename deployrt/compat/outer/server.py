"""FastDeploy's server class and its base64 route."""

from __future__ import annotations

import deployrt.serving.extra  # noqa: F401

# isort: split

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fastapi import FastAPI, HTTPException, Request

from deployrt.compat.inner.base64_images import image_in
from deployrt.compat.inner.results import detection_to_json
from deployrt.compat.outer.handler import BaseModelHandler, VisionModelHandler
from deployrt.errors import DeployRTError, InputError, OptionError
from deployrt.serving import payloads
from deployrt.serving.limits import ServerLimits
from deployrt.serving.payloads import FastDeployRequest, FastDeployResponse, Parameters
from deployrt.serving.service import Predict, Service
from deployrt.vision.detection.model import Detector

__all__ = ["SimpleServer"]

_Process = Callable[[FastDeployRequest], Awaitable[Any]]


class SimpleServer(FastAPI):
    """A FastAPI application to which ``register`` adds models."""

    def __init__(self, *, limits: ServerLimits | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._service = Service(limits or ServerLimits())
        self._handler_thread = ThreadPoolExecutor(1, "deployrt-handler")
        self._processors: dict[str, _Process] = {}

    def register(
        self, task_name: str, model_handler: type[BaseModelHandler], predictor: Any
    ) -> None:
        """Answer ``POST /<task_name>`` with ``predictor``, in place of any earlier one there."""
        if not (isinstance(model_handler, type) and issubclass(model_handler, BaseModelHandler)):
            raise OptionError(
                f"model_handler must be a subclass of BaseModelHandler, not {model_handler!r}"
            )
        name = task_name.lstrip("/")
        if model_handler is VisionModelHandler and _can_batch(predictor):
            process = batched(self._service.add(name, [predictor]))
        else:
            process = self._one_by_one(model_handler, predictor)
        self._add_base64_route(f"/{name}", name, process)

    def _one_by_one(self, handler: type[BaseModelHandler], predictor: Any) -> _Process:
        def process(payload: FastDeployRequest) -> Any:
            try:
                return handler.process(predictor, payload.data, payload.parameters)
            except (DeployRTError, HTTPException):
                raise
            except Exception as error:  # FastDeploy's clients expect a 400 from a failed handler.
                raise InputError(f"The handler failed: {error}") from error

        return lambda payload: asyncio.wrap_future(self._handler_thread.submit(process, payload))

    def _add_base64_route(self, path: str, name: str, process: _Process) -> None:
        async def predict_base64(request: Request) -> dict[str, Any]:
            async with self._service.handle(name, request) as body:
                payload = FastDeployRequest.model_validate_json(body)
                return {"result": await self._processors[path](payload)}

        if path not in self._processors:
            self.post(
                path,
                summary=f"Run {name} on FastDeploy's payload",
                response_model=FastDeployResponse,
                responses=payloads.REFUSALS,
                openapi_extra=payloads.FASTDEPLOY_OPENAPI,
            )(predict_base64)
        self._processors[path] = process


def _can_batch(predictor: Any) -> bool:
    # Batches would bypass a ``predict`` that the user has overridden.
    return isinstance(predictor, Detector) and predictor.predict.__module__.startswith("deployrt.")


def batched(predict: Predict) -> _Process:
    async def process(payload: FastDeployRequest) -> str:
        thresholds = Parameters.among(payload.parameters).thresholds
        return detection_to_json((await predict(image_in(payload.data), thresholds)).result)

    return process
