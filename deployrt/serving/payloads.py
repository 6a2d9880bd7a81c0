"""Reading uploads, and writing their answers."""

from __future__ import annotations

import base64
import operator
from collections.abc import Mapping
from typing import Any

import msgspec
from fastapi import HTTPException, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException

from deployrt.compat.inner.base64_images import base64_to_bytes
from deployrt.errors import InputError
from deployrt.serving.keywords import MAX_REPORTED_PROBLEMS, by_name
from deployrt.serving.served import Answer

MAX_FORM_FIELDS = 100  # A list of check boxes sends one for each class.


class FastDeployRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    data: Any = Field(examples=[{"image": "the image file in base64"}])
    parameters: dict[str, Any] | None = Field({}, examples=[{"conf_threshold": 0.5}])


class FastDeployResponse(BaseModel):
    result: Any = Field(description="For a detector, JSON in a string: boxes, scores, label_ids")


class QuickJSON(JSONResponse):
    """Plain values, written many times sooner than by a schema or the standard library."""

    _encoder = msgspec.json.Encoder(enc_hook=operator.methodcaller("item"))  # NumPy's numbers.

    def render(self, content: Any) -> bytes:
        text = self._encoder.encode(content)
        # msgspec writes a NaN as null, where the standard library refuses it.
        return super().render(content) if b"null" in text else text


def prediction_response(answer: Answer) -> Response:
    if answer.annotated in ("jpeg", "png"):
        return Response(answer.picture, media_type=f"image/{answer.annotated}")
    height, width = answer.size
    record = {"model": answer.model, "width": width, "height": height, **answer.result.to_dict()}
    if answer.annotated:
        record["annotated"] = f"data:image/jpeg;base64,{base64.b64encode(answer.picture).decode()}"
    return QuickJSON(record)


def unprocessable(error: ValidationError) -> HTTPException:
    # FastAPI's own answer would quote the input, which may be megabytes of base64.
    problems = [
        {"type": problem["type"], "loc": problem["loc"], "msg": problem["msg"]}
        for problem in error.errors()[:MAX_REPORTED_PROBLEMS]
    ]
    return HTTPException(422, problems)


async def read_upload(request: Request, body: bytes) -> tuple[bytes, Mapping[str, Any]]:
    """The image of a request, and the parameters that came in the same form or JSON."""
    image, values = body, dict[str, Any]()
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        image, values = await _read_form(request, body)
    elif body.startswith(b"data:"):  # No image file starts with this, or with the next.
        image = base64_to_bytes(body.decode("latin-1"))
    elif body.startswith(b"{"):
        image, values = _read_json(body)
    if not image:
        raise InputError(
            "There is no image. Send its bytes or its data: URL as the body, as a form's file, "
            'or as {"image": ...} in JSON.'
        )
    return image, values


async def _read_form(request: Request, body: bytes) -> tuple[bytes, dict[str, Any]]:
    async def receive() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    images, fields = [], []
    replay = Request(request.scope, receive)
    try:
        async with replay.form(
            max_files=1, max_fields=MAX_FORM_FIELDS, max_part_size=len(body)
        ) as form:
            for name, value in form.multi_items():
                if isinstance(value, UploadFile):
                    images.append(await value.read())
                elif value.startswith("data:"):
                    images.append(base64_to_bytes(value))
                elif value:  # Browsers send the fields that were left blank.
                    fields.append((name, value))
    except InputError:
        raise
    except (ValueError, MultiPartException) as error:
        raise InputError(f"The form cannot be read: {error}") from error
    if len(images := [image for image in images if image]) > 1:
        raise InputError(f"The form holds {len(images)} images. Send one in each request.")
    return b"".join(images), by_name(fields)


def _read_json(body: bytes) -> tuple[bytes, dict[str, Any]]:
    try:
        values = msgspec.json.decode(body)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise InputError(f"The body is neither an image nor JSON: {error}") from None
    values = {name: value for name, value in values.items() if value is not None}
    return base64_to_bytes(values.pop("image", "")), values
