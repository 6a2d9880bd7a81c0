"""The shapes of requests and answers."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable
from typing import Any

import msgspec
from fastapi import HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.datastructures import UploadFile

from deployrt.errors import InputError
from deployrt.serving.keywords import MAX_REPORTED_PROBLEMS, openapi_parameters
from deployrt.vision.model import Model
from deployrt.vision.record import Record

MAX_FORM_FIELDS = 8


class FastDeployRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    data: Any = Field(examples=[{"image": "the image file in base64"}])
    parameters: dict[str, Any] | None = Field({}, examples=[{"conf_threshold": 0.5}])


class FastDeployResponse(BaseModel):
    result: Any = Field(description="For a detector, JSON in a string: boxes, scores, label_ids")


class Detection(BaseModel):
    class_name: str = Field(alias="class")
    label_id: int
    score: float
    box: tuple[float, float, float, float] = Field(description="x1, y1, x2, y2 in pixels")


class Prediction(BaseModel):
    model: str
    width: int
    height: int
    detections: list[Detection]


class TaskPrediction(BaseModel):
    """The other keys are those of the task's result."""

    model_config = ConfigDict(extra="allow")

    model: str
    width: int
    height: int


# These only describe answers to OpenAPI. A task that has none is served all the same.
_SCHEMAS: dict[str, type[BaseModel]] = {"detect": Prediction}


class QuickJSON(JSONResponse):
    """Plain values, written many times sooner than by a schema or the standard library."""

    _encoder = msgspec.json.Encoder(enc_hook=operator.methodcaller("item"))  # NumPy's numbers.

    def render(self, content: Any) -> bytes:
        text = self._encoder.encode(content)
        # msgspec writes a NaN as null, where the standard library refuses it.
        return super().render(content) if b"null" in text else text


def prediction_record(name: str, record: Record) -> dict[str, Any]:
    height, width = record.size
    return {"model": name, "width": width, "height": height, **record.result.to_dict()}


def unprocessable(error: ValidationError) -> HTTPException:
    # FastAPI's own answer would quote the input, which may be megabytes of base64.
    problems = [
        {"type": problem["type"], "loc": problem["loc"], "msg": problem["msg"]}
        for problem in error.errors()[:MAX_REPORTED_PROBLEMS]
    ]
    return HTTPException(422, problems)


async def read_upload(request: Request, body: bytes) -> tuple[bytes, dict[str, Any]]:
    """The image of a request, sent as the whole body or as a form's file, and the form's fields."""
    values: dict[str, Any] = {}
    image = body
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):

        async def receive() -> dict[str, Any]:
            return {"type": "http.request", "body": body}

        image = b""
        replay = Request(request.scope, receive)
        try:
            async with replay.form(max_files=1, max_fields=MAX_FORM_FIELDS) as form:
                for name, value in form.multi_items():
                    if isinstance(value, UploadFile):
                        image = await value.read()
                    elif value:  # Browsers send the fields that were left blank.
                        values[name] = value
        except ValueError as error:
            raise InputError(f"The form cannot be read: {error}") from error
    if not image:
        raise InputError("There is no image. Send its bytes as the body, or as a form's file.")
    return image, values


# The routes read their own bodies, to bound them, so FastAPI cannot describe those by itself.
_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"image": _FILE}, "required": ["image"]}
_UPLOAD_OPENAPI = {
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {"schema": _FORM},
            "application/octet-stream": {"schema": _FILE},
        },
    },
}
FASTDEPLOY_OPENAPI = {
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": FastDeployRequest.model_json_schema()}},
    }
}
REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"description": "The image cannot be used"},
    408: {"description": "The upload took too long"},
    413: {"description": "The body is too large"},
    422: {"description": "A parameter is unknown or out of range"},
    429: {"description": "The queue is full"},
    503: {"description": "The model has been closed, or its backend failed"},
}


def describe_upload(models: Iterable[Model[Any]]) -> dict[str, Any]:
    """The arguments of a route on which any of ``models`` may answer an upload."""
    keywords: dict[str, float] = {}
    schemas: list[Any] = []
    for model in models:
        keywords |= model.keywords
        schemas.append(_SCHEMAS.get(model.task, TaskPrediction))
    return {
        "response_model": functools.reduce(operator.or_, schemas),
        "responses": REFUSALS,
        "openapi_extra": {"parameters": openapi_parameters(keywords), **_UPLOAD_OPENAPI},
    }
