"""FastDeploy's questions about its build, answered by what can start on this machine."""

from __future__ import annotations

from deployrt.chain import CANDIDATES
from deployrt.errors import BackendError
from deployrt.log import say_ignored
from deployrt.option import Backend, Device


def _can_start(wanted: Backend | Device) -> bool:
    # The CPU backends come last in the chain, and are the quickest to ask.
    for candidate in reversed(CANDIDATES.values()):
        if wanted is candidate.backend or wanted is candidate.device:
            try:
                candidate.probe()
            except BackendError:
                continue
            return True
    return False


def is_built_with_gpu() -> bool:
    return _can_start(Device.GPU)


def is_built_with_trt() -> bool:
    return _can_start(Backend.TRT)


def is_built_with_ort() -> bool:
    return _can_start(Backend.ORT)


def is_built_with_paddle() -> bool:
    return _can_start(Backend.PDINFER)


def is_built_with_openvino() -> bool:
    return _can_start(Backend.OPENVINO)


def get_available_backends() -> list[Backend]:
    return [backend for backend in Backend if _can_start(backend)]


def enable_flycv() -> None:
    say_ignored("enable_flycv", "preprocessing is already one fused kernel")


def disable_flycv() -> None:
    """FlyCV is never in use."""
