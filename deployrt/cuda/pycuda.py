"""The driver through pycuda, which has no graph capture and compiles with nvcc."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from deployrt.cuda import nvrtc
from deployrt.cuda.driver import (
    NO_GPU_CURE,
    DeviceMemory,
    Driver,
    GpuInfo,
    Grid,
    OutOfMemoryError,
    PinnedMemory,
    Stream,
    driver_version_text,
)
from deployrt.errors import BackendError
from deployrt.extras import require

cu = require("pycuda.driver", "pycuda")
_NON_BLOCKING, _DEVICE_MAPPED = 1, 2


def _call(function: Any, *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except cu.MemoryError as error:
        raise OutOfMemoryError(str(error)) from error
    except cu.Error as error:
        raise BackendError(str(error)) from error


def list_gpus() -> list[GpuInfo]:
    try:
        cu.init()
    except cu.Error as error:
        raise BackendError(f"No usable GPU: {error}", NO_GPU_CURE) from error
    version = driver_version_text(cu.get_driver_version())
    return [
        GpuInfo(index, device.name(), device.compute_capability(), device.total_memory(), version)
        for index, device in enumerate(map(cu.Device, range(cu.Device.count())))
    ]


def open_gpu(gpu: GpuInfo) -> Driver:
    return PycudaDriver(gpu)


class PycudaDriver(Driver):
    name = "pycuda"

    def __init__(self, gpu: GpuInfo) -> None:
        self.gpu = gpu
        self._context = _call(cu.Device(gpu.index).retain_primary_context)

    def __enter__(self) -> None:
        _call(self._context.push)

    def __exit__(self, *exception: object) -> None:
        _call(cu.Context.pop)

    def allocate(self, size: int) -> DeviceMemory:
        allocation = _call(cu.mem_alloc, max(size, 1))
        return DeviceMemory(int(allocation), allocation.free)

    def allocate_pinned(self, size: int) -> PinnedMemory:
        array = _call(cu.pagelocked_empty, max(size, 1), np.uint8, "C", _DEVICE_MAPPED)
        pointer = int(_call(array.base.get_device_pointer))
        return PinnedMemory(array[:size], pointer, array.base.free)

    def create_stream(self) -> Stream:
        return PycudaStream()

    def free_memory(self) -> int:
        return int(_call(cu.mem_get_info)[0])

    def compile(self, source: str) -> bytes:
        try:
            return nvrtc.compile_cubin(source, self.gpu.capability)
        except BackendError as without_nvrtc:
            try:
                return self._compile_with_nvcc(source)
            except Exception as error:
                raise BackendError(
                    f"{without_nvrtc.reason}, and nvcc failed too: {error}",
                    "Put the CUDA toolkit's nvcc on the PATH.",
                ) from error

    def _compile_with_nvcc(self, source: str) -> bytes:
        binary: bytes = require("pycuda.compiler", "pycuda").compile(
            source,
            options=["--fmad=false"],
            no_extern_c=True,
            arch="sm_{}{}".format(*self.gpu.capability),
            cache_dir=False,
        )
        return binary

    def load_kernels(self, binary: bytes, names: Sequence[str]) -> dict[str, Any]:
        module = _call(cu.module_from_buffer, binary)
        # A function does not keep its module loaded.
        return {name: (_call(module.get_function, name), module) for name in names}

    def wait_for_producer(self, pointer: int, stream: int) -> None:
        # pycuda can neither wait for a foreign stream nor look up a pointer's GPU.
        if cu.Context.get_current() is not None:
            _call(cu.Context.synchronize)
        with self:
            _call(cu.Context.synchronize)


class PycudaStream(Stream):
    def __init__(self) -> None:
        self._stream = _call(cu.Stream, _NON_BLOCKING)
        self.handle = int(self._stream.handle)

    def upload(self, destination: int, source: np.ndarray) -> None:
        _call(cu.memcpy_htod_async, destination, source, self._stream)

    def download(self, destination: np.ndarray, source: int) -> None:
        _call(cu.memcpy_dtoh_async, destination, source, self._stream)

    def copy(self, destination: int, source: int, size: int) -> None:
        _call(cu.memcpy_dtod_async, destination, source, size, self._stream)

    def launch(self, kernel: Any, grid: Grid, block: Grid, pointers: Sequence[int]) -> None:
        arguments = struct.pack(f"{len(pointers)}P", *pointers)
        _call(kernel[0]._launch_kernel, grid, block, arguments, 0, self._stream)

    def capture(self, enqueue: Callable[[], None]) -> None:
        return None

    def is_idle(self) -> bool:
        return bool(_call(self._stream.is_done))

    def synchronize(self) -> None:
        _call(self._stream.synchronize)

    def close(self) -> None:
        self._stream = None
