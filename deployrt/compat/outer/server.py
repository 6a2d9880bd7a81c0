"""FastDeploy's server class."""

from __future__ import annotations

import deployrt.serving.extra  # noqa: F401

# isort: split

from concurrent.futures import Future
from functools import partial
from typing import Any

from fastapi import HTTPException, Request

from deployrt.compat.outer.handler import BaseModelHandler, VisionModelHandler
from deployrt.errors import DeployRTError, InputError, OptionError
from deployrt.serving.base import Process, Server, batched
from deployrt.serving.keywords import Keywords
from deployrt.serving.limits import ServerLimits
from deployrt.serving.payloads import FastDeployRequest
from deployrt.serving.waiting import while_connected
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
        def handle(data: Any, parameters: dict[str, Any] | None, work: Future[Any]) -> None:
            if not work.set_running_or_notify_cancel():
                return
            try:
                work.set_result(handler.process(predictor, data, parameters))
            except BaseException as error:
                work.set_exception(_as_answer(error))

        async def process(request: Request, payload: FastDeployRequest) -> Any:
            parameters = payload.parameters
            if in_query := keywords.check(keywords.among(request.query_params)):
                parameters = {**in_query, **(parameters or {})}
            work: Future[Any] = Future()
            self._handler_thread.put(partial(handle, payload.data, parameters), work)
            return await while_connected(request, work)

        return process


def _as_answer(error: BaseException) -> BaseException:
    """FastDeploy's clients expect a 400 from a failed handler."""
    if isinstance(error, DeployRTError | HTTPException) or not isinstance(error, Exception):
        return error
    return InputError(f"The handler failed: {error}")
