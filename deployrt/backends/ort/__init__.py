"""ONNX Runtime, on the CPU or through its CUDA provider."""

from __future__ import annotations

from typing import Any

from deployrt.backends.base import LoadRequest, Session, may_be_quantised
from deployrt.backends.ort.device import OrtDeviceSession
from deployrt.backends.ort.integers import open_quantised
from deployrt.backends.ort.provider import CUDA, CudaProvider
from deployrt.backends.ort.session import OrtSession, create, session_options
from deployrt.cuda.cards import find_card
from deployrt.cuda.devices import optional_driver
from deployrt.cuda.installs import cure_for, fitting_cures, fitting_install
from deployrt.errors import BackendError
from deployrt.extras import install_hint, require
from deployrt.log import warn_once


def _import() -> Any:
    with fitting_cures(None, "onnxruntime"):
        return _quiet(require("onnxruntime", "onnxruntime"))


def _import_for_gpu() -> Any:
    ort = _quiet(require("onnxruntime", "onnxruntime-gpu"))
    if CUDA not in ort.get_available_providers():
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
    options = session_options(ort, request)
    # On x86 without VNNI, products of 8-bit weights would saturate.
    options.add_session_config_entry("session.x64quantprecision", "1")

    def open_session(graph: bytes) -> Session:
        inner = create(ort, graph, options, "CPUExecutionProvider", {})
        return OrtSession(ort, inner, request.store.info)

    graph = request.onnx()
    if not request.plain and may_be_quantised(graph) and request.store.is_quantised:
        return open_quantised(request, options, open_session)
    return open_session(graph)


def _load_on_gpu(ort: Any, request: LoadRequest) -> Session:
    option, provider = request.option, CudaProvider(ort, request)
    if driver := optional_driver(option.device_id, option.cuda_driver):
        session: Session = OrtDeviceSession(provider, driver)
    else:
        session = OrtSession(ort, provider.open(), request.store.info)
        warn_once(
            "Without cuda-bindings or pycuda, preprocessing and NMS run on the CPU, which is "
            f"slower. {cure_for(find_card(option.device_id), 'cuda')}"
        )
    if provider.half:
        session.precision = "fp16"
    if may_be_quantised(provider.graph()) and request.store.is_quantised:
        session.note_integers(0, 0)  # Its CUDA provider has no integer convolution.
    return session
