"""Which of an engine's layers really run in INT8."""

from __future__ import annotations

import json
import re
from typing import Any

_LEARNED = re.compile("conv|correlation|gemm|matrixmultiply|fullyconnected", re.IGNORECASE)


def inspect_layers(trt: Any, engine: Any) -> str:
    inspector = engine.create_engine_inspector()
    return str(inspector.get_engine_information(trt.LayerInformationFormat.JSON))


def count_integer_layers(account: str) -> tuple[int, int]:
    """Of the inspector's account: the layers with weights that read INT8, and all of them.

    Both are 0 where it names no layer's type, as for those that TensorRT compiles as one.
    """
    try:
        layers = [one for one in json.loads(account)["Layers"] if isinstance(one, dict)]
    except (ValueError, KeyError, TypeError):
        return 0, 0
    inputs = [one.get("Inputs") for one in layers if _LEARNED.search(one.get("LayerType", ""))]
    formats = [one[0].get("Format/Datatype", one[0].get("Datatype", "")) for one in inputs if one]
    return sum("int8" in one.lower() for one in formats), len(formats)
