"""Describing the routes, which read their own bodies to bound them, so that FastAPI cannot."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from deployrt.serving.payloads import FastDeployRequest
from deployrt.serving.served import Served

_FILE = {"type": "string", "format": "binary"}
_TEXT = {"type": "string", "description": "A data: URL, or plain base64"}


def request_body(schemas: dict[str, Any]) -> dict[str, Any]:
    """From a schema for each media type."""
    content = {kind: {"schema": schema} for kind, schema in schemas.items()}
    return {"requestBody": {"required": True, "content": content}}


def _holding(image: dict[str, str]) -> dict[str, Any]:
    return {"type": "object", "properties": {"image": image}, "required": ["image"]}


_UPLOAD = request_body(
    {
        "multipart/form-data": _holding(_FILE),
        "application/octet-stream": _FILE,
        "application/json": _holding(_TEXT),
    }
)
FASTDEPLOY_BODY = request_body({"application/json": FastDeployRequest.model_json_schema()})
REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"description": "The image cannot be used"},
    408: {"description": "The upload took too long"},
    413: {"description": "The body is too large"},
    422: {"description": "A parameter is unknown or out of range"},
    429: {"description": "The queue is full"},
    503: {"description": "The model has been closed, or its backend failed"},
}
_PICTURES = {"content": {kind: {"schema": _FILE} for kind in ("image/jpeg", "image/png")}}


def describe_upload(models: Sequence[Served]) -> dict[str, Any]:
    """The arguments of a route on which any of ``models`` may answer an upload."""
    named = {one["name"]: one for model in models for one in model.keywords.openapi_parameters()}
    return {
        "response_model": functools.reduce(operator.or_, [model.task.schema for model in models]),
        "responses": {200: _PICTURES, **REFUSALS},
        "openapi_extra": {"parameters": list(named.values()), **_UPLOAD},
    }


def require_key(document: dict[str, Any]) -> None:
    """So that /docs and generated clients ask for the key."""
    schemes = document.setdefault("components", {}).setdefault("securitySchemes", {})
    schemes["key"] = {"type": "http", "scheme": "bearer"}
    document["security"] = [{"key": []}]
