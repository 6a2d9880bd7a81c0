"""ONNX Runtime, on the CPU or through its CUDA provider."""

from __future__ import annotations

import copy
import io
import threading
import weakref
from collections.abc import Mapping
from contextlib import redirect_stdout, suppress
from functools import cache
from typing import Any

import numpy as np

from deployrt.backends.base import Binding, DeviceSession, LoadRequest, Session
from deployrt.cores import backend_threads
from deployrt.cuda.cards import find_card
from deployrt.cuda.devices import optional_driver
from deployrt.cuda.driver import Driver, Stream
from deployrt.cuda.installs import cure_for, fitting_cures, fitting_install
from deployrt.errors import BackendError
from deployrt.extras import install_hint, require
from deployrt.formats.source import NetworkInfo
from deployrt.log import warn_once
from deployrt.tensors import Shape

_CUDA = "CUDAExecutionProvider"
_FATAL_ONLY = 4  # Errors also arrive as exceptions, and its own log goes straight to stderr.


def _import() -> Any:
    with fitting_cures(None, "onnxruntime"):
        return _quiet(require("onnxruntime", "onnxruntime"))


def _import_for_gpu() -> Any:
    ort = _quiet(require("onnxruntime", "onnxruntime-gpu"))
    if _CUDA not in ort.get_available_providers():
        raise BackendError(
            "The installed onnxruntime is built for the CPU only", install_hint("onnxruntime-gpu")
        )
    return ort


def _quiet(ort: Any) -> Any:
    ort.disable_telemetry_events()
    return ort


def probe(gpu: bool) -> str:
    if not gpu:
        return str(_import().__version__)
    with fitting_install("onnxruntime-gpu"):
        version = str(_import_for_gpu().__version__)
        optional_driver(0, "auto")
    return version


def load(request: LoadRequest, gpu: bool) -> Session:
    if gpu:
        with fitting_install("onnxruntime-gpu", request.option.device_id):
            return _load_on_gpu(_import_for_gpu(), request)
    ort = _import()
    inner = _create(ort, request, False, "CPUExecutionProvider", {})
    return OrtSession(ort, inner, request.store.info)


def _load_on_gpu(ort: Any, request: LoadRequest) -> Session:
    option, info = request.option, request.store.info
    driver = optional_driver(option.device_id, option.cuda_driver)
    half = option.ort_option.enable_fp16
    settings = {"device_id": str(option.device_id), "use_tf32": "0"}
    if driver is None:
        session = OrtSession(ort, _create_on_gpu(ort, request, half, settings), info)
        warn_once(
            "Without cuda-bindings or pycuda, preprocessing and NMS run on the CPU, which is "
            f"slower. {cure_for(find_card(option.device_id), 'cuda')}"
        )
    else:
        with driver:
            stream = driver.create_stream()
            try:
                settings["user_compute_stream"] = str(stream.handle)
                inner = _create_on_gpu(ort, request, half, settings)
            except BaseException:
                stream.close()
                raise
        session = OrtDeviceSession(ort, inner, info, driver, stream)
    if half:
        session.precision = "fp16"
    return session


@cache
def _preload_cuda_libraries(ort: Any) -> str:
    """Load the CUDA libraries that pip installed. Returns ONNX Runtime's complaints."""
    ort.set_default_logger_severity(_FATAL_ONLY)
    with redirect_stdout(io.StringIO()) as complaints:
        if hasattr(ort, "preload_dlls"):
            ort.preload_dlls()
    return " ".join(complaints.getvalue().split())


def _create_on_gpu(ort: Any, request: LoadRequest, half: bool, settings: dict[str, str]) -> Any:
    complaints = _preload_cuda_libraries(ort)
    inner = _create(ort, request, half, _CUDA, settings)
    if _CUDA not in inner.get_providers():  # It falls back to the CPU without raising.
        raise BackendError(
            f"ONNX Runtime could not start its CUDA provider. {complaints[:300]}".strip(),
            f"It needs an NVIDIA GPU, CUDA and cuDNN. {install_hint('onnxruntime-gpu')}",
        )
    return inner


def _create(
    ort: Any, request: LoadRequest, half: bool, provider: str, settings: dict[str, str]
) -> Any:
    chosen = request.option.ort_option
    options = ort.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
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
    if provider != _CUDA:  # On x86 without VNNI, products of 8-bit weights would saturate.
        options.add_session_config_entry("session.x64quantprecision", "1")
    # Its threads would otherwise spin on, taking the cores from preprocessing and NMS.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    inner = ort.InferenceSession(
        request.onnx(half), options, providers=[(provider, settings)], enable_fallback=False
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


class _SharedStream:
    """The stream that a session and its clones all run on, one at a time."""

    def __init__(self, driver: Driver, stream: Stream) -> None:
        self.stream, self.lock = stream, threading.Lock()

        def close() -> None:
            with driver:
                stream.close()

        weakref.finalize(self, close).atexit = False


class OrtDeviceSession(OrtSession, DeviceSession):
    def __init__(
        self, ort: Any, inner: Any, info: NetworkInfo, driver: Driver, stream: Stream
    ) -> None:
        super().__init__(ort, inner, info)
        self.driver, self.detail = driver, driver.gpu.name
        self._shared = _SharedStream(driver, stream)

    def infer(self, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        with self._shared.lock, self.driver:
            return super().infer(feeds)

    def bind(self, shapes: Mapping[str, Shape], turn: int = 0) -> Binding:
        return OrtBinding(self, shapes)

    def close(self) -> None:
        with self.driver:
            # A callback of its last run may be queued, and aborts if it outlives the session.
            with suppress(BackendError):
                self._shared.stream.synchronize()
            super().close()
            del self._shared


class OrtBinding(Binding):
    # Within a run it frees host buffers from stream callbacks, which a replay would repeat.
    capturable = False

    def __init__(self, session: OrtDeviceSession, shapes: Mapping[str, Shape]) -> None:
        self._session, self.stream = session, session._shared.stream
        driver, info = session.driver, session._info
        outputs = {output.name: tuple(output.shape) for output in session._inner.get_outputs()}
        if not all(isinstance(size, int) for shape in outputs.values() for size in shape):
            trial = {spec.name: np.ones(shapes[spec.name], spec.dtype) for spec in info.inputs}
            outputs = {name: array.shape for name, array in session.infer(trial).items()}
        self._io = session._inner.io_binding()
        with self._setting_up() as owned:
            owned.callback(delattr, self, "_io")
            for specs, sizes, bind in (
                (info.inputs, shapes, self._io.bind_input),
                (info.outputs, outputs, self._io.bind_output),
            ):
                for spec in specs:
                    shape = sizes[spec.name]
                    pointer = self._allocate(driver, spec.name, shape, spec.dtype)
                    bind(
                        spec.name,
                        "cuda",
                        driver.gpu.index,
                        np.dtype(spec.dtype).type,
                        shape,
                        pointer,
                    )

    def enqueue(self) -> None:
        session = self._session
        try:
            # It waits. Told not to, it keeps each run's host buffers and aborts when it is closed.
            with session._shared.lock:
                session._inner.run_with_iobinding(self._io)
        except Exception as error:  # Its exceptions share no base class.
            raise BackendError(f"ONNX Runtime failed to run: {error}") from error
