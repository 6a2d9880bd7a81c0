"""OpenVINO on the CPU."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from deployrt.backends.base import LoadRequest, Session
from deployrt.errors import BackendError
from deployrt.forking import in_forked_children, never_free
from deployrt.optional import require


def probe(gpu: bool) -> str:
    return str(require("openvino", None).__version__).split("-")[0]


@cache
def _core() -> tuple[Any, int]:
    core = require("openvino", None).Core()
    in_forked_children(lambda: never_free(core))
    return core, os.getpid()


def load(request: LoadRequest, gpu: bool) -> Session:
    core, owner = _core()
    if owner != os.getpid():
        raise BackendError(
            "OpenVINO was started before this process was forked, and its threads did not survive",
            'Start workers with "spawn", or load models only in the workers.',
        )
    option = request.option
    settings: dict[str, Any] = {
        # Left alone, OpenVINO computes in bf16 or FP16 wherever the processor has them.
        "INFERENCE_PRECISION_HINT": "f32",
        "EXECUTION_MODE_HINT": "ACCURACY",
        # Pinned threads of several models or processes would crowd onto the same cores.
        "ENABLE_CPU_PINNING": False,
    }
    if option.openvino_option.hint == "UNDEFINED":
        settings["PERFORMANCE_HINT"] = "LATENCY"
        if option.openvino_option.num_streams > 1:
            settings["NUM_STREAMS"] = str(option.openvino_option.num_streams)
    else:
        settings["PERFORMANCE_HINT"] = option.openvino_option.hint.removeprefix("CUMULATIVE_")
    threads = option.openvino_option.cpu_thread_num
    if (threads := threads if threads > 0 else option.cpu_thread_num) > 0:
        settings["INFERENCE_NUM_THREADS"] = threads
    # Its own HardSigmoid has only a slow reference kernel.
    network = core.read_model(request.onnx(lower_ops=("HardSigmoid",)))
    compiled = core.compile_model(network, "CPU", settings)
    info = request.model.info
    return OpenVinoSession(compiled, [s.name for s in info.inputs], [s.name for s in info.outputs])


class OpenVinoSession(Session):
    def __init__(self, compiled: Any, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self.version = probe(gpu=False)
        self._compiled = compiled
        self._request = compiled.create_infer_request()
        # OpenVINO drops inputs that nothing reads.
        kept = {name for port in compiled.inputs for name in port.get_names()}
        self._inputs = [name for name in inputs if name in kept]
        self._outputs = outputs

    def infer(self, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        results = self._request.infer(
            {name: feeds[name] for name in self._inputs}, share_inputs=True, share_outputs=True
        )
        return dict(zip(self._outputs, results.to_tuple(), strict=True))

    def clone(self) -> Session:
        return OpenVinoSession(self._compiled, self._inputs, self._outputs)

    def close(self) -> None:
        self._request = self._compiled = None
