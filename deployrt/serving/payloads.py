"""The shapes of requests and answers."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import HTTPException, Request
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.datastructures import UploadFile

from deployrt.errors import InputError
from deployrt.serving.batching import Answer, Thresholds

MAX_FORM_FIELDS = 8
MAX_REPORTED_PROBLEMS = 8

_Fraction = Annotated[float, Field(ge=0, le=1)]


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid")

    conf_threshold: _Fraction | None = Field(None, description="Keep scores above this")
    nms_iou_threshold: _Fraction | None = Field(None, description="Suppress overlaps above this")

    @property
    def thresholds(self) -> Thresholds:
        return self.conf_threshold, self.nms_iou_threshold

    @classmethod
    def among(cls, values: dict[str, Any] | None) -> Parameters:
        """Pick ours out of FastDeploy's ``parameters``, which may hold anything."""
        return cls(**{name: (values or {}).get(name) for name in cls.model_fields})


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


def prediction_record(name: str, answer: Answer) -> dict[str, Any]:
    """A ``Prediction`` as plain values, which is several times quicker to write out."""
    result = answer.result
    rows = zip(result.class_names, result.label_ids, result.scores, result.boxes, strict=True)
    detections = [
        {"class": class_name, "label_id": label_id, "score": score, "box": box}
        for class_name, label_id, score, box in rows
    ]
    return {"model": name, "width": answer.width, "height": answer.height, "detections": detections}


def unprocessable(error: ValidationError) -> HTTPException:
    # FastAPI's own answer would quote the input, which may be megabytes of base64.
    problems = [
        {"type": problem["type"], "loc": problem["loc"], "msg": problem["msg"]}
        for problem in error.errors()[:MAX_REPORTED_PROBLEMS]
    ]
    return HTTPException(422, problems)


async def read_upload(request: Request, body: bytes) -> tuple[bytes, Thresholds]:
    """The image of a request, sent as the whole body or as a form's file, and its thresholds."""
    values: dict[str, Any] = dict(request.query_params)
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
    return image, Parameters.model_validate(values).thresholds


# The routes read their own bodies, to bound them, so FastAPI cannot describe those by itself.
_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"image": _FILE}, "required": ["image"]}
UPLOAD_OPENAPI = {
    "parameters": [
        {
            "name": name,
            "in": "query",
            "description": known.description,
            "schema": {"type": "number", "minimum": 0, "maximum": 1},
        }
        for name, known in Parameters.model_fields.items()
    ],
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
