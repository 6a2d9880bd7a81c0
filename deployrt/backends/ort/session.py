"""A session of ONNX Runtime whose inputs and outputs are on the host."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from deployrt.backends.base import LoadRequest, Session
from deployrt.cores import backend_threads
from deployrt.formats.source import NetworkInfo

FATAL_ONLY = 4  # Errors also arrive as exceptions, and its own log goes straight to stderr.


def session_options(ort: Any, request: LoadRequest) -> Any:
    chosen = request.option.ort_option
    options = ort.SessionOptions()
    options.log_severity_level = FATAL_ONLY
    # Left to choose, it starts a thread for each core of the machine, and pins it there.
    threads = max(request.option.cpu_thread_num, 0) or backend_threads()
    options.intra_op_num_threads = max(chosen.intra_op_num_threads, 0) or threads
    options.inter_op_num_threads = max(chosen.inter_op_num_threads, 0) or threads
    if chosen.graph_optimization_level >= 0:
        options.graph_optimization_level = ort.GraphOptimizationLevel(
            chosen.graph_optimization_level
        )
    if chosen.execution_mode >= 0:
        options.execution_mode = ort.ExecutionMode(chosen.execution_mode)
    if request.plain:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_cpu_mem_arena = False  # A judge runs once, and gives its memory back.
    # Its threads would otherwise spin on, taking the cores from preprocessing and NMS.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def create(ort: Any, graph: bytes, options: Any, provider: str, settings: Mapping[str, str]) -> Any:
    inner = ort.InferenceSession(
        graph, options, providers=[(provider, dict(settings))], enable_fallback=False
    )
    inner.disable_fallback()
    inner._model_bytes = None  # Kept only for that fallback, and as large as the weights.
    return inner


class OrtSession(Session):
    def __init__(self, ort: Any, inner: Any, info: NetworkInfo) -> None:
        self.version = str(ort.__version__)
        self.precision = "fp16" if info.is_fp16 else "fp32"
        self._inner, self._info = inner, info
        self._outputs = [spec.name for spec in info.outputs]

    def infer(self, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return dict(zip(self._outputs, self._inner.run(self._outputs, dict(feeds)), strict=True))

    def clone(self) -> Session:
        return copy.copy(self)

    def close(self) -> None:
        self._inner = None
