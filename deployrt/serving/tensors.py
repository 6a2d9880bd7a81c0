"""KServe v2's requests and answers: JSON, and after it the binary extension's tensors."""

from __future__ import annotations

import base64
import math
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from fastapi import Response
from pydantic import BaseModel, Field

from deployrt.compat.inner.base64_images import base64_to_bytes
from deployrt.errors import InputError
from deployrt.serving.payloads import QuickJSON
from deployrt.serving.served import Answer

JSON_LENGTH = "Inference-Header-Content-Length"
IMAGE, ANNOTATED, VERSION = "image", "annotated", "1"
_LENGTH = struct.Struct("<I")  # Before each element of BYTES.
_HINTS = ("binary_data_output", "priority", "timeout")  # The protocol's own parameters.
_KINDS = {"f": "FP", "i": "INT", "u": "UINT"}
_MOST_NAMED = 64
_WANTED = f"one image file as the input {IMAGE!r}: BYTES of shape [1], or UINT8 of shape [N]"


class InputTensor(BaseModel):
    name: str = Field(max_length=100)
    datatype: str = Field(max_length=100)
    shape: list[int] = Field(max_length=8)
    parameters: dict[str, Any] = Field({}, max_length=_MOST_NAMED)
    data: Any = None


class WantedOutput(BaseModel):
    name: str = Field(max_length=100)
    parameters: dict[str, Any] = Field({}, max_length=_MOST_NAMED)


class InferRequest(BaseModel):
    id: str | None = Field(None, max_length=1000)
    inputs: list[InputTensor] = Field(max_length=_MOST_NAMED)
    outputs: list[WantedOutput] | None = Field(None, max_length=_MOST_NAMED)
    parameters: dict[str, Any] | None = Field(None, max_length=_MOST_NAMED)


class Inference(NamedTuple):
    image: bytes
    parameters: Mapping[str, Any]  # For the model's ``Keywords``.
    outputs: Mapping[str, bool]  # Whether each is to be binary. With none named, all are wanted.
    all_binary: bool
    id: str | None = None


def read_inference(body: bytes, json_length: str | None) -> Inference:
    if json_length is None:
        json_length = str(len(body))
    elif json_length == "0":  # The extension's raw form: the body is the one input.
        return Inference(body, {}, {}, all_binary=True)
    if not (json_length.isdecimal() and len(json_length) < 20 and int(json_length) <= len(body)):
        raise InputError(f"{JSON_LENGTH} must be a number from 0 to {len(body)}, the body's size")
    request = InferRequest.model_validate_json(body[: int(json_length)])
    given = request.parameters or {}
    all_binary = bool(given.get("binary_data_output"))
    outputs = {one.name: _is_binary(one, all_binary) for one in request.outputs or ()}
    parameters = {name: value for name, value in given.items() if name not in _HINTS}
    if ANNOTATED in outputs:
        parameters.setdefault(ANNOTATED, "jpeg")
    image = _image(request.inputs, memoryview(body)[int(json_length) :])
    return Inference(image, parameters, outputs, all_binary, request.id)


def _is_binary(output: WantedOutput, usually: bool) -> bool:
    _refuse_extensions(output.parameters)
    return bool(output.parameters.get("binary_data", usually))


def _refuse_extensions(parameters: Mapping[str, Any]) -> None:
    for name in ("classification", "shared_memory_region"):
        if name in parameters:
            raise InputError(f"This server lacks the extension that the parameter {name} needs")


def _image(inputs: list[InputTensor], binary: memoryview) -> bytes:
    if len(inputs) != 1:
        raise InputError(f"The request has {len(inputs)} inputs. Send {_WANTED}.")
    (tensor,) = inputs
    _refuse_extensions(tensor.parameters)
    count, is_text = math.prod(tensor.shape), tensor.datatype == "BYTES"
    is_flat = tensor.datatype == "UINT8" and tensor.shape[:-1] in ([], [1])
    if tensor.name != IMAGE or not (count == 1 if is_text else is_flat):
        sent = f"{tensor.name!r}, {tensor.datatype} {tensor.shape}"
        raise InputError(f"The request's input is {sent}. Send {_WANTED}.")
    size = tensor.parameters.get("binary_data_size", 0)
    if size != len(binary):
        raise InputError(
            f"binary_data_size is {size!r:.30}, but {len(binary)} bytes follow the JSON"
        )
    if not binary:
        image = _in_json(tensor.data, is_text)
    elif not is_text:
        image = bytes(binary)
    elif binary[: _LENGTH.size] == _LENGTH.pack(max(len(binary) - _LENGTH.size, 0)):
        image = bytes(binary[_LENGTH.size :])
    else:
        raise InputError("A BYTES element must be its length, in 4 bytes, and then that many bytes")
    if not is_text and len(image) != count:
        raise InputError(f"The input has {len(image)} bytes, but the shape {tensor.shape}")
    return base64_to_bytes(image.decode("latin-1")) if image.startswith(b"data:") else image


def _in_json(data: Any, is_text: bool) -> bytes:
    while isinstance(data, list) and len(data) == 1 and not isinstance(data[0], int):
        data = data[0]
    if is_text and isinstance(data, str):
        return base64_to_bytes(data)
    try:
        if not is_text and isinstance(data, list):
            return bytes(data)
    except (TypeError, ValueError):
        pass
    wanted = "the image file in base64, or its data: URL" if is_text else "numbers from 0 to 255"
    raise InputError(f"The input's data must hold {wanted}")


def inference_response(inference: Inference, answer: Answer) -> Response:
    arrays = answer.result.to_arrays()
    wanted = dict(inference.outputs) or dict.fromkeys(arrays, inference.all_binary)
    if answer.annotated:
        is_binary = wanted.setdefault(ANNOTATED, inference.all_binary)
        picture = answer.picture if is_binary else base64.b64encode(answer.picture)
        arrays = {**arrays, ANNOTATED: np.array([picture], object)}
    outputs, tails = [], []
    for name, is_binary in wanted.items():
        if name not in arrays:
            names = ", ".join(dict.fromkeys([*arrays, ANNOTATED]))
            raise InputError(f"{answer.model} has no output {name!r}, only {names}")
        array = arrays[name]
        output: dict[str, Any] = {"name": name, "datatype": datatype(array), "shape": array.shape}
        if is_binary:
            tails.append(_as_binary(array))
            output["parameters"] = {"binary_data_size": len(tails[-1])}
        else:
            values = array.ravel().tolist()
            is_bytes = array.dtype == object
            output["data"] = [one.decode() for one in values] if is_bytes else values
        outputs.append(output)
    height, width = answer.size
    response = QuickJSON(
        {
            "model_name": answer.model,
            "model_version": VERSION,
            **({} if inference.id is None else {"id": inference.id}),
            "parameters": {"width": width, "height": height},
            "outputs": outputs,
        }
    )
    if not tails:
        return response
    length = {JSON_LENGTH: str(len(response.body))}
    return Response(b"".join([response.body, *tails]), 200, length, "application/octet-stream")


def datatype(array: np.ndarray) -> str:
    if array.dtype.kind in _KINDS:
        return f"{_KINDS[array.dtype.kind]}{8 * array.dtype.itemsize}"
    return "BOOL" if array.dtype == bool else "BYTES"


def _as_binary(array: np.ndarray) -> bytes:
    if datatype(array) != "BYTES":
        return array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    elements = (one.encode() if isinstance(one, str) else one for one in array.ravel().tolist())
    return b"".join(_LENGTH.pack(len(one)) + one for one in elements)
