"""Finding GPUs, and opening one through the driver library that is installed."""

from __future__ import annotations

import importlib
from functools import cache
from types import ModuleType

from deployrt.cuda.cards import load_libcuda
from deployrt.cuda.driver import NO_GPU_CURE, Driver, GpuInfo
from deployrt.errors import BackendError, OptionError

_LIBRARIES = {"cuda-bindings": "deployrt.cuda.bindings", "pycuda": "deployrt.cuda.pycuda"}


def _library(name: str) -> ModuleType:
    if name == "auto":
        try:
            return _library("cuda-bindings")
        except BackendError as preferred:
            try:
                return _library("pycuda")
            except BackendError as error:
                raise BackendError(
                    f"{preferred.reason}, and {error.reason}", preferred.cure
                ) from None
    if name not in _LIBRARIES:
        raise OptionError(f"cuda_driver must be auto, cuda-bindings or pycuda, not {name!r}")
    return importlib.import_module(_LIBRARIES[name])


def list_gpus(library: str = "auto") -> list[GpuInfo]:
    return list(_library(library).list_gpus())


def open_driver(device_id: int = 0, library: str = "auto") -> Driver:
    """The one driver of this process for that GPU and library."""
    return _open(_library(library), device_id)


def optional_driver(device_id: int, library: str) -> Driver | None:
    """``None`` if no driver library is installed and none was named. A missing GPU still raises."""
    try:
        module = _library(library)
    except BackendError:
        if library != "auto":
            raise
        _check_for_libcuda()
        return None
    return _open(module, device_id)


def _check_for_libcuda() -> None:
    try:
        load_libcuda()
    except OSError as error:
        raise BackendError("The NVIDIA driver (libcuda) cannot be loaded", NO_GPU_CURE) from error


@cache
def _open(library: ModuleType, device_id: int) -> Driver:
    gpus = library.list_gpus()
    if not 0 <= device_id < len(gpus):
        raise BackendError(
            f"There is no GPU {device_id}: this process sees {len(gpus)}",
            "Check the device id and CUDA_VISIBLE_DEVICES.",
        )
    driver: Driver = library.open_gpu(gpus[device_id])
    return driver
