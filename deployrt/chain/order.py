"""The backends in order, and where an option enters that order."""

from __future__ import annotations

import copy
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

from deployrt.backends.base import Builds, LoadRequest, Session
from deployrt.errors import OptionError
from deployrt.option import Backend, Device, RuntimeOption
from deployrt.option.table import BACKENDS, BackendRow


@dataclass(frozen=True)
class Candidate(BackendRow):
    """A row of the table of backends, with the means to start it."""

    def pin(self, option: RuntimeOption) -> RuntimeOption:
        """A copy of ``option`` that allows this backend alone."""
        pinned = copy.deepcopy(option)
        pinned.backend, pinned.device, pinned.strict = self.backend, self.device, True
        pinned.gpu_optional = pinned.trt_option.build_in_background = False
        return pinned

    def probe(self) -> str:
        """The library's version. Raises ``BackendError`` if it cannot run here at all."""
        return str(self._module().probe(self.device == Device.GPU))

    def load(self, request: LoadRequest) -> Session:
        session: Session = self._module().load(request, self.device == Device.GPU)
        return session

    @property
    def builds_per_batch(self) -> bool:
        return self.device == Device.GPU and hasattr(self._module(), "builds")

    def builds(self, request_for: Callable[[int], LoadRequest]) -> Builds:
        builds: Builds = self._module().builds(request_for)
        return builds

    def _module(self) -> ModuleType:
        return importlib.import_module(f"deployrt.backends.{self.module}")


CANDIDATES = {row.name: Candidate(**vars(row)) for row in BACKENDS}


def candidates_for(option: RuntimeOption) -> list[Candidate]:
    """The backend that the option asks for, then those to fall back to."""
    if option.device not in (Device.CPU, Device.GPU):
        raise OptionError(f"deployrt runs on the CPU and on NVIDIA GPUs, not on {option.device!r}")
    chain = list(CANDIDATES.values())
    backend, device = option.backend, option.device
    if backend == Backend.TRT:
        device = Device.GPU
    elif option.gpu_optional and backend == Backend.OPENVINO:
        device = Device.CPU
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
        if not option.gpu_optional:
            return chain[chain.index(first) :]
        on_gpu = [one for one in chain[chain.index(first) :] if one.device == Device.GPU]
        if option.backend == Backend.UNKOWN:  # TensorRT too, if it is the only way to the GPU.
            on_gpu += chain[: chain.index(first)]
        return [*on_gpu, *_on_cpu(option.backend)]
    return _on_cpu(backend)


def _on_cpu(first: Backend) -> list[Candidate]:
    on_cpu = [one for one in CANDIDATES.values() if one.device == Device.CPU]
    return sorted(on_cpu, key=lambda one: one.backend != first)
