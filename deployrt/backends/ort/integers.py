"""Quantised graphs on the CPU."""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from deployrt.backends.base import LoadRequest, Session
from deployrt.log import warn_once

_INTEGER_LAYERS = (
    *("ConvInteger", "QLinearConv", "QLinearConvTranspose", "QGemm", "QLinearMatMul"),
    *("MatMulInteger", "MatMulIntegerToFloat", "DynamicQuantizeMatMul"),
)


def open_quantised(
    request: LoadRequest, options: Any, open_session: Callable[[bytes], Session]
) -> Session:
    import onnx

    if request.option.precision == "fp32":
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    graph = request.onnx(unsigned_int8=request.option.precision != "fp32")
    # Only the graph that it writes tells which layers it has really made integer.
    with tempfile.TemporaryDirectory(prefix="deployrt-") as folder:
        options.optimized_model_filepath = str(Path(folder, "optimised.onnx"))
        session = open_session(graph)
        kinds = Counter(n.op_type for n in onnx.load(options.optimized_model_filepath).graph.node)
    integer = sum(kinds[kind] for kind in _INTEGER_LAYERS)
    if 2 * kinds["ConvInteger"] > integer:
        warn_once(
            f"On ONNX Runtime, expect {request.store.source.name} to be slower than its FP32 "
            "original: most of its INT8 layers give floats, and only OpenVINO has quick kernels "
            "for that."
        )
    session.note_integers(integer, request.store.layer_counts[1])
    return session
