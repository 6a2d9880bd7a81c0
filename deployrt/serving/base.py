"""The application without its models: limits, batching, and routes for base64 payloads."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import FastAPI, Request

from deployrt.compat.inner.base64_images import image_in
from deployrt.compat.inner.results import fd_result_to_json
from deployrt.errors import InputError
from deployrt.serving import openapi
from deployrt.serving.limits import ServerLimits
from deployrt.serving.payloads import FastDeployRequest, FastDeployResponse
from deployrt.serving.served import Answer, Served
from deployrt.serving.service import Service

Process = Callable[[Request, FastDeployRequest], Awaitable[Any]]


class Server(FastAPI):
    def __init__(self, *, limits: ServerLimits | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._service = Service(limits or ServerLimits())
        self._processors: dict[str, Process] = {}

    def _add_base64_route(self, path: str, name: str, process: Process) -> None:
        """Answer ``POST path`` with ``process``, in place of any earlier one there."""

        async def respond(request: Request, body: bytes) -> dict[str, Any]:
            payload = FastDeployRequest.model_validate_json(body)
            return {"result": await self._processors[path](request, payload)}

        async def predict_base64(request: Request) -> dict[str, Any]:
            return await self._service.handle(name, request, respond)

        if path not in self._processors:
            self.post(
                path,
                summary=f"Run {name} on FastDeploy's payload",
                response_model=FastDeployResponse,
                responses=openapi.REFUSALS,
                openapi_extra=openapi.FASTDEPLOY_BODY,
            )(predict_base64)
        self._processors[path] = process


def batched(served: Served) -> Process:
    async def process(request: Request, payload: FastDeployRequest) -> Any:
        image = image_in(payload.data)
        if misplaced := served.keywords.among(payload.data):
            raise InputError(f"Put {' and '.join(misplaced)} in parameters, not in data")
        given = served.keywords.among(payload.parameters)
        asked = served.keywords.asked(request.scope["query_string"], given)
        if asked.annotated:
            raise InputError("FastDeploy's answer has no place for a picture. Post to /predict.")
        return await served.answer(request, image, asked, _as_fastdeploy)

    return process


def _as_fastdeploy(answer: Answer) -> Any:
    return fd_result_to_json(answer.result)
