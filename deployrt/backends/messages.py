"""What passes to and from a child that runs a model: a line of JSON, then the arrays' bytes."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

Arrays = Mapping[str, np.ndarray]


def send(pipe: Any, fields: Mapping[str, Any], arrays: Arrays) -> None:
    listed = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    pipe.write(json.dumps([fields, listed]).encode() + b"\n")
    for array in arrays.values():
        pipe.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8))
    pipe.flush()


def receive(pipe: Any) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Raises ``EOFError`` if the other side has gone."""
    line = pipe.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    fields, listed = json.loads(line)
    arrays = {name: np.empty(shape, dtype) for name, dtype, shape in listed}
    for array in arrays.values():
        if pipe.readinto(array.reshape(-1).view(np.uint8)) != array.nbytes:
            raise EOFError
    return fields, arrays
