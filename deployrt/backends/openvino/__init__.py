"""OpenVINO on the CPU."""

from __future__ import annotations

import os
import platform
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from deployrt.backends.base import LoadRequest, Session
from deployrt.backends.installed import is_installed
from deployrt.backends.openvino.integers import (
    check_fit_int32,
    is_int64,
    keep_order_of_ties,
    needs_floats,
    refuse_int64_results,
)
from deployrt.backends.openvino.layout import TO_FIRST, TO_LAST, take_channels_last
from deployrt.backends.openvino.winograd import rewrite_convolutions
from deployrt.cores import backend_threads, usable_cores
from deployrt.errors import BackendError
from deployrt.extras import require
from deployrt.forking import in_forked_children, never_free
from deployrt.option import RuntimeOption
from deployrt.tensors import Shape, TensorSpec

_X86 = ("x86_64", "amd64")  # Elsewhere OpenVINO has other kernels, which were not measured.
# Its HardSigmoid has only a slow reference kernel. Its IsNaN, when fused, overwrites its input.
_LOWERED = ("HardSigmoid", "IsNaN")
# Quantised layers then compute in float, and no kernels are generated for chains of operators.
_UNOPTIMISED = {"LP_TRANSFORMS_MODE": False, "SNIPPETS_MODE": "DISABLE"}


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
    option, settings = request.option, _settings(request.option)
    graph = request.onnx(lower_ops=_LOWERED, channels_last=not request.plain, for_openvino=True)
    network = core.read_model(graph)
    del graph
    keep_order_of_ties(network)
    if not (option.strict or request.plain) and is_installed("onnxruntime"):
        refuse_int64_results(network)
    if in_floats := needs_floats(core, network):
        settings["LP_TRANSFORMS_MODE"] = False
    if request.plain:
        settings |= _UNOPTIMISED
    elif option.openvino_option.enable_winograd and platform.machine().lower() in _X86:
        rewrite_convolutions(network, settings.get("INFERENCE_NUM_THREADS") or usable_cores())
    info, known = request.store.info, {} if request.plain else request.shapes
    # OpenVINO drops inputs that nothing reads.
    kept = {name for port in network.inputs for name in port.get_names()}
    inputs = {
        spec.name: spec.name in known and len(spec.shape) == 4 and spec.shape[1] == 3
        for spec in info.inputs
        if spec.name in kept
    }
    network = take_channels_last(network, [name for name, is_image in inputs.items() if is_image])
    compiled = core.compile_model(network, "CPU", settings)
    session = OpenVinoSession(compiled, inputs, [spec.name for spec in info.outputs])
    if in_floats:
        session.detail = "quantised layers in floats, as integers would give wrong values here"
    return session


def _settings(option: RuntimeOption) -> dict[str, Any]:
    chosen = option.openvino_option
    settings: dict[str, Any] = {
        # Left alone, OpenVINO computes in bf16 or FP16 wherever the processor has them.
        "INFERENCE_PRECISION_HINT": "f32",
        "EXECUTION_MODE_HINT": "ACCURACY",
        # Pinned threads of several models or processes would crowd onto the same cores.
        "ENABLE_CPU_PINNING": False,
    }
    if chosen.hint == "UNDEFINED":
        settings["PERFORMANCE_HINT"] = "LATENCY"
        if chosen.num_streams > 1:
            settings["NUM_STREAMS"] = str(chosen.num_streams)
    else:
        settings["PERFORMANCE_HINT"] = chosen.hint.removeprefix("CUMULATIVE_")
    if (
        threads := max(chosen.cpu_thread_num, 0)
        or max(option.cpu_thread_num, 0)
        or backend_threads()
    ):
        settings["INFERENCE_NUM_THREADS"] = threads
    return settings


class OpenVinoSession(Session):
    def __init__(self, compiled: Any, inputs: Mapping[str, bool], outputs: Sequence[str]) -> None:
        """``inputs`` says of each whether the compiled network takes its channels last."""
        self.version = probe(gpu=False)
        self._compiled, self._inputs, self._outputs = compiled, inputs, outputs
        self._request = compiled.create_infer_request()
        self._int64_inputs = [name for name in inputs if is_int64(compiled.input(name))]

    def new_input(self, spec: TensorSpec, shape: Shape) -> np.ndarray:
        if not self._inputs.get(spec.name):
            return super().new_input(spec, shape)
        return np.empty((shape[0], *shape[2:], shape[1]), spec.dtype).transpose(TO_FIRST)

    def infer(self, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        if self._int64_inputs:
            check_fit_int32(feeds, self._int64_inputs)
        arrays = {
            name: np.ascontiguousarray(feeds[name].transpose(TO_LAST)) if last else feeds[name]
            for name, last in self._inputs.items()
        }
        results = self._request.infer(arrays, share_inputs=True, share_outputs=True)
        return dict(zip(self._outputs, results.to_tuple(), strict=True))

    def clone(self) -> Session:
        return OpenVinoSession(self._compiled, self._inputs, self._outputs)

    def close(self) -> None:
        self._request = self._compiled = None
