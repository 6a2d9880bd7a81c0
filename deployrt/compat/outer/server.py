"""FastDeploy's server class."""

from __future__ import annotations

import deployrt.serving.extra  # noqa: F401

# isort: split

from functools import partial
from typing import Any

from fastapi import HTTPException, Request

from deployrt.compat.outer.handler import BaseModelHandler, VisionModelHandler
from deployrt.errors import DeployRTError, InputError, OptionError
from deployrt.serving.base import Process, Server, batched
from deployrt.serving.keywords import Keywords, in_query
from deployrt.serving.limits import ServerLimits
from deployrt.serving.payloads import FastDeployRequest
from deployrt.serving.waiting import on_thread
from deployrt.vision.model import Model
from deployrt.vision.workers import Workers

__all__ = ["SimpleServer"]


class SimpleServer(Server):
    """A FastAPI application to which ``register`` adds models."""

    def __init__(self, *, limits: ServerLimits | None = None, **kwargs: Any) -> None:
        super().__init__(limits=limits, **kwargs)
        self._handler_thread = Workers(1, "deployrt-handler")

    def register(
        self, task_name: str, model_handler: type[BaseModelHandler], predictor: Any
    ) -> None:
        """Answer ``POST /<task_name>`` with ``predictor``, in place of any earlier one there."""
        if not (isinstance(model_handler, type) and issubclass(model_handler, BaseModelHandler)):
            raise OptionError(
                f"model_handler must be a subclass of BaseModelHandler, not {model_handler!r}"
            )
        name = task_name.lstrip("/")
        model = predictor if isinstance(predictor, Model) else None
        if model_handler is VisionModelHandler and model and model.has_own_predict:
            process = batched(self._service.add(name, [model]))
        else:
            process = self._one_by_one(model_handler, predictor, Keywords(name, model))
        self._add_base64_route(f"/{name}", name, process)

    def _one_by_one(
        self, handler: type[BaseModelHandler], predictor: Any, keywords: Keywords
    ) -> Process:
        def handle(data: Any, parameters: dict[str, Any] | None) -> Any:
            try:
                return handler.process(predictor, data, parameters)
            except (DeployRTError, HTTPException):
                raise
            except Exception as error:  # FastDeploy's clients expect a 400 from a failed handler.
                raise InputError(f"The handler failed: {error}") from error

        async def process(request: Request, payload: FastDeployRequest) -> Any:
            parameters = payload.parameters
            if given := keywords.check(keywords.among(in_query(request.scope["query_string"]))):
                parameters = {**given, **(parameters or {})}
            work = partial(handle, payload.data, parameters)
            return await on_thread(request, self._handler_thread, work)

        return process
