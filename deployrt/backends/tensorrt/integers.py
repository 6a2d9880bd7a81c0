"""What INT8 costs an engine, and which of its layers really run so."""

from __future__ import annotations

import json
import re
from typing import Any

from deployrt.graph.target import GAINS_KEY
from deployrt.log import warn_once

_LEARNED = re.compile("conv|correlation|gemm|matrixmultiply|fullyconnected", re.IGNORECASE)


def warn_of_costs(graph: bytes, name: str) -> None:
    if b"coarser" in graph:
        warn_once(
            f"{name} has ranges that do not lie around 0, as TensorRT's must. They are widened, "
            "which costs up to one bit and can make the build very slow. Check it with deployrt "
            "eval, or give its original to deployrt quantize."
        )
    if GAINS_KEY.encode() in graph:
        warn_once(
            f"On TensorRT 8, expect {name} to be slower than its original with --fp16: the factors "
            "for its channels take steps of their own. Compare the two with deployrt bench."
        )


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
