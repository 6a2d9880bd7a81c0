"""The routes of KServe's v2 protocol, which Triton's clients speak too."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException as AnyHTTPException

from deployrt import __version__
from deployrt.serving import openapi, tensors
from deployrt.serving.health import check_health
from deployrt.serving.keywords import in_words
from deployrt.serving.served import Served, named
from deployrt.serving.service import Service

Endpoint = Callable[[Request], Awaitable[Response]]

_EXAMPLE = {"name": "image", "datatype": "BYTES", "shape": [1], "data": ["the file in base64"]}
_BODY = openapi.request_body(
    {"application/json": {"type": "object", "examples": [{"inputs": [_EXAMPLE]}]}}
)


class KServe:
    def __init__(self, served: Mapping[str, Served], service: Service) -> None:
        self._served, self._service = served, service

    def add_routes(self, app: FastAPI) -> None:
        def add(method: str, path: str, handler: Endpoint, **described: Any) -> None:
            app.add_api_route(
                path,
                _with_own_errors(handler),
                methods=[method],
                name=handler.__name__,
                description=handler.__doc__,
                tags=["KServe v2"],
                **described,
            )

        add("GET", "/v2", self.server_metadata)
        add("GET", "/v2/health/live", self.server_live)
        add("GET", "/v2/health/ready", self.server_ready)
        name = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}
        in_path = {"parameters": [name]}
        for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
            listed = {"include_in_schema": "version" not in model, "openapi_extra": in_path}
            add("GET", model, self.model_metadata, **listed)
            add("GET", f"{model}/ready", self.model_ready, **listed)
            listed |= {"openapi_extra": in_path | _BODY, "responses": openapi.REFUSALS}
            add("POST", f"{model}/infer", self.infer, **listed)

    def upload_routes(self) -> dict[str, Endpoint]:
        return {
            f"/v2/models/{name}/infer": _with_own_errors(partial(self._infer, served))
            for name, served in self._served.items()
        }

    async def server_metadata(self, request: Request) -> Response:
        """The server's name, version and extensions."""
        extensions = ["binary_tensor_data"]
        return JSONResponse({"name": "deployrt", "version": __version__, "extensions": extensions})

    async def server_live(self, request: Request) -> Response:
        """200 as long as the server answers."""
        return JSONResponse({"live": True})

    async def server_ready(self, request: Request) -> Response:
        """200 while every model can run. Otherwise 503."""
        await check_health(self._served.values())
        return JSONResponse({"ready": True})

    async def model_ready(self, request: Request) -> Response:
        """200 while the model can run. Otherwise 503."""
        served = self._model(request)
        await check_health([served])
        return JSONResponse({"name": served.name, "ready": True})

    async def model_metadata(self, request: Request) -> Response:
        """The model's input and outputs."""
        served = self._model(request)
        return JSONResponse(
            {
                "name": served.name,
                "versions": [tensors.VERSION],
                "platform": "deployrt",
                "inputs": [{"name": tensors.IMAGE, "datatype": "BYTES", "shape": [1]}],
                "outputs": [
                    {"name": name, "datatype": datatype, "shape": shape}
                    for name, (datatype, shape) in served.task.arrays.items()
                ],
            }
        )

    async def infer(self, request: Request) -> Response:
        """An image file in, and the arrays of the model's result out."""
        return await self._infer(self._model(request), request)

    async def _infer(self, served: Served, request: Request) -> Response:
        return await self._service.handle(served.name, request, partial(_respond, served))

    def _model(self, request: Request) -> Served:
        served = named(self._served, request.path_params["name"])
        if request.path_params.get("version", tensors.VERSION) != tensors.VERSION:
            raise HTTPException(404, f"{served.name} has only the version {tensors.VERSION}")
        return served


async def no_such_route(request: Request) -> Response:
    has = "health, metadata and infer"
    return JSONResponse({"error": f"There is no such route. This server has {has}."}, 404)


async def _respond(served: Served, request: Request, body: bytes) -> Response:
    inference = tensors.read_inference(body, request.headers.get(tensors.JSON_LENGTH))
    asked = served.keywords.asked(request.scope["query_string"], inference.parameters)
    write = partial(tensors.inference_response, inference)
    return await served.answer(request, inference.image, asked, write)


def _with_own_errors(handler: Endpoint) -> Endpoint:
    """The protocol's clients look for ``error``, not for FastAPI's ``detail``."""

    async def endpoint(request: Request) -> Response:
        try:
            return await handler(request)
        except AnyHTTPException as error:
            return JSONResponse({"error": in_words(error.detail)}, error.status_code, error.headers)

    return endpoint
