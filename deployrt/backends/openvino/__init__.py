"""OpenVINO on the CPU."""

from __future__ import annotations

import copy
import os
import platform
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from deployrt.backends.base import IN_FLOATS, LoadRequest, Session, may_be_quantised
from deployrt.backends.installed import is_installed
from deployrt.backends.openvino.integers import (
    check_fit_int32,
    count_layers,
    is_int64,
    keep_order_of_ties,
    needs_floats,
    refuse_int64_results,
)
from deployrt.backends.openvino.layout import TO_FIRST, TO_LAST, take_channels_last
from deployrt.backends.openvino.two_parts import TwoParts, tensor_names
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
    if request.option.precision != "bf16" or not _has_bf16(core) or request.store.is_quantised:
        return _compile(core, request)
    if not tensor_names(_graph(request, "tail"))[1]:
        return _compile(core, request, "bf16")
    body, tail = _compile(core, request, "bf16", "body"), _compile(core, request, part="tail")
    return TwoParts(body, tail, [spec.name for spec in request.store.info.outputs])


def _has_bf16(core: Any) -> bool:
    """Some processors accept the hint without, and emulate it slowly."""
    return "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def _graph(request: LoadRequest, part: str) -> bytes:
    return request.onnx(
        lower_ops=_LOWERED, channels_last=not request.plain, for_openvino=True, part=part
    )


def _compile(core: Any, request: LoadRequest, precision: str = "fp32", part: str = "") -> Session:
    option, settings = request.option, _settings(request.option)
    graph = _graph(request, part)
    quantised = may_be_quantised(graph) and request.store.is_quantised
    info = request.store.info
    names = (
        tensor_names(graph)
        if part
        else [[s.name for s in side] for side in (info.inputs, info.outputs)]
    )
    network = core.read_model(graph)
    del graph
    keep_order_of_ties(network)
    if not (option.strict or request.plain) and is_installed("onnxruntime"):
        refuse_int64_results(network)
    wrong_in_integers = needs_floats(core, network)
    if wrong_in_integers or option.precision == "fp32":
        settings["LP_TRANSFORMS_MODE"] = False
    if _takes_any_size(request):  # It keeps megabytes of kernels for each size that it has seen.
        settings["CPU_RUNTIME_CACHE_CAPACITY"] = "200"
    if request.plain:
        settings |= _UNOPTIMISED
    elif precision == "bf16":  # Winograd's transforms would lose what few bits there are.
        settings |= {"INFERENCE_PRECISION_HINT": "bf16", "EXECUTION_MODE_HINT": "PERFORMANCE"}
    elif option.openvino_option.enable_winograd and platform.machine().lower() in _X86:
        threads = settings.get("INFERENCE_NUM_THREADS") or usable_cores()
        rewrite_convolutions(network, max(threads // int(settings.get("NUM_STREAMS", 1)), 1))
    known = {} if request.plain or part == "tail" else request.shapes
    images = {
        s.name
        for s in info.inputs
        if s.name in known and s.shape[1:2] == (3,) and len(s.shape) == 4
    }
    # OpenVINO drops inputs that nothing reads.
    kept = {name for port in network.inputs for name in port.get_names()}
    inputs = {name: name in images for name in names[0] if name in kept}
    network = take_channels_last(network, [name for name, is_image in inputs.items() if is_image])
    compiled = core.compile_model(network, "CPU", settings)
    session = OpenVinoSession(compiled, inputs, names[1])
    if precision == "bf16" and count_layers(compiled, "bf16"):
        session.precision = precision
    if quantised and not request.plain:
        session.note_integers(count_layers(compiled, "u8", "i8"), request.store.layer_counts[1])
    if wrong_in_integers:
        session.detail = f"{IN_FLOATS}, as integers would give wrong values here"
    return session


def _takes_any_size(request: LoadRequest) -> bool:
    return any(shape[1:].count(-1) > 1 for shape in request.input_patterns())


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
            settings |= {"NUM_STREAMS": str(chosen.num_streams), "ENABLE_HYPER_THREADING": True}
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
        self.calls_at_once = max(int(compiled.get_property("NUM_STREAMS")), 1)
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
        request = self._request
        if self.calls_at_once == 1:
            results = request.infer(arrays, share_inputs=True, share_outputs=True).to_tuple()
        else:  # A plain call keeps to its thread's stream, even if another is idle.
            request.start_async(arrays, share_inputs=True)
            request.wait()
            results = [tensor.data for tensor in request.output_tensors]
        return dict(zip(self._outputs, results, strict=True))

    def clone(self) -> Session:
        twin = copy.copy(self)
        twin._request = self._compiled.create_infer_request()
        return twin

    def close(self) -> None:
        self._request = self._compiled = None
