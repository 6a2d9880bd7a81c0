"""The backends in order, and where an option enters that order."""

from __future__ import annotations

import copy
import importlib
from dataclasses import dataclass

from deployrt.backends.base import LoadRequest, Session
from deployrt.errors import OptionError
from deployrt.option import Backend, Device, RuntimeOption


@dataclass(frozen=True)
class Candidate:
    name: str
    backend: Backend
    device: Device
    module: str
    extra: str | None

    def pin(self, option: RuntimeOption) -> RuntimeOption:
        """A copy of ``option`` that allows this backend alone."""
        pinned = copy.deepcopy(option)
        pinned.backend, pinned.device, pinned.strict = self.backend, self.device, True
        return pinned

    def probe(self) -> str:
        """The library's version. Raises ``BackendError`` if it cannot run here at all."""
        return str(importlib.import_module(self.module).probe(self.device == Device.GPU))

    def load(self, request: LoadRequest) -> Session:
        module = importlib.import_module(self.module)
        session: Session = module.load(request, self.device == Device.GPU)
        return session


CANDIDATES = {
    name: Candidate(name, backend, device, f"deployrt.backends.{module}", extra)
    for name, backend, device, module, extra in (
        ("tensorrt", Backend.TRT, Device.GPU, "tensorrt", "tensorrt"),
        ("onnxruntime-cuda", Backend.ORT, Device.GPU, "ort", "onnxruntime-gpu"),
        ("paddle-gpu", Backend.PDINFER, Device.GPU, "paddle", "paddle"),
        ("openvino", Backend.OPENVINO, Device.CPU, "openvino", None),
        ("onnxruntime", Backend.ORT, Device.CPU, "ort", "onnxruntime"),
        ("paddle", Backend.PDINFER, Device.CPU, "paddle", "paddle"),
    )
}


def candidates_for(option: RuntimeOption) -> list[Candidate]:
    """The backend that the option asks for, then those to fall back to."""
    if option.device not in (Device.CPU, Device.GPU):
        raise OptionError(f"deployrt runs on the CPU and on NVIDIA GPUs, not on {option.device!r}")
    chain = list(CANDIDATES.values())
    backend, device = option.backend, option.device
    if backend == Backend.TRT:
        device = Device.GPU
    elif backend == Backend.UNKOWN:
        # TensorRT's first start takes minutes, so it has to be asked for.
        backend = Backend.ORT if device == Device.GPU else Backend.OPENVINO
    first = next((one for one in chain if (one.backend, one.device) == (backend, device)), None)
    if first is None:
        raise OptionError(
            f"deployrt has no backend {Backend(backend).name} on the {Device(device).name}. "
            f"It has {', '.join(CANDIDATES)}."
        )
    if device == Device.GPU:
        return chain[chain.index(first) :]
    return [first, *(one for one in chain if one.device == Device.CPU and one is not first)]
