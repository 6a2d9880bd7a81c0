"""The driver through NVIDIA's cuda-bindings."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from deployrt.cuda import nvrtc
from deployrt.cuda.driver import (
    NO_GPU_CURE,
    DeviceMemory,
    Driver,
    GpuInfo,
    Graph,
    Grid,
    OutOfMemoryError,
    PinnedMemory,
    Stream,
    driver_version_text,
)
from deployrt.errors import BackendError, InputError
from deployrt.extras import require

cu = require("cuda.bindings.driver", "cuda")


def _call(function: Any, *arguments: Any) -> Any:
    result = function(*arguments)
    if result[0]:
        is_full = result[0] == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY
        kind = OutOfMemoryError if is_full else BackendError
        raise kind(f"{function.__name__} failed with {result[0].name}")
    return result[-1]


def list_gpus() -> list[GpuInfo]:
    try:
        _call(cu.cuInit, 0)
    except BackendError as error:
        raise BackendError(f"No usable GPU: {error}", NO_GPU_CURE) from error
    except Exception as error:  # The type for a missing libcuda differs between releases.
        raise BackendError("The NVIDIA driver (libcuda) cannot be loaded", NO_GPU_CURE) from error
    return [_describe(index) for index in range(_call(cu.cuDeviceGetCount))]


def _describe(index: int) -> GpuInfo:
    device = _call(cu.cuDeviceGet, index)
    attributes = cu.CUdevice_attribute
    major = attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
    minor = attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
    return GpuInfo(
        index,
        _call(cu.cuDeviceGetName, 256, device).split(b"\0")[0].decode(),
        (
            _call(cu.cuDeviceGetAttribute, major, device),
            _call(cu.cuDeviceGetAttribute, minor, device),
        ),
        _call(cu.cuDeviceTotalMem, device),
        driver_version_text(_call(cu.cuDriverGetVersion)),
    )


def open_gpu(gpu: GpuInfo) -> Driver:
    return BindingsDriver(gpu)


class BindingsDriver(Driver):
    name = "cuda-bindings"

    def __init__(self, gpu: GpuInfo) -> None:
        self.gpu = gpu
        self._context = _call(cu.cuDevicePrimaryCtxRetain, _call(cu.cuDeviceGet, gpu.index))

    def __enter__(self) -> None:
        _call(cu.cuCtxPushCurrent, self._context)

    def __exit__(self, *exception: object) -> None:
        cu.cuCtxPopCurrent()

    def allocate(self, size: int) -> DeviceMemory:
        pointer = int(_call(cu.cuMemAlloc, max(size, 1)))
        return DeviceMemory(pointer, partial(cu.cuMemFree, pointer))

    def allocate_pinned(self, size: int) -> PinnedMemory:
        address = int(_call(cu.cuMemHostAlloc, max(size, 1), cu.CU_MEMHOSTALLOC_DEVICEMAP))
        array = np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_uint8)), (size,))
        pointer = int(_call(cu.cuMemHostGetDevicePointer, address, 0))
        return PinnedMemory(array, pointer, partial(cu.cuMemFreeHost, address))

    def create_stream(self) -> Stream:
        return BindingsStream()

    def free_memory(self) -> int:
        return int(cu.cuMemGetInfo()[1])

    def compile(self, source: str) -> bytes:
        return nvrtc.compile_cubin(source, self.gpu.capability)

    def load_kernels(self, binary: bytes, names: Sequence[str]) -> dict[str, Any]:
        module = _call(cu.cuModuleLoadData, binary)
        return {name: _call(cu.cuModuleGetFunction, module, name.encode()) for name in names}

    def wait_for_producer(self, pointer: int, stream: int) -> None:
        attributes = cu.CUpointer_attribute
        with self:
            error, index = cu.cuPointerGetAttribute(
                attributes.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, pointer
            )
            if error or index != self.gpu.index:
                raise InputError(
                    f"The image is not in the memory of GPU {self.gpu.index}, the model's"
                )
            error, owner = cu.cuPointerGetAttribute(
                attributes.CU_POINTER_ATTRIBUTE_CONTEXT, pointer
            )
        # A default stream is that of the current context, which may be another GPU's.
        # Memory from a pool has no context, and is written in the primary one.
        _call(cu.cuCtxPushCurrent, self._context if error or not int(owner) else owner)
        try:
            _call(cu.cuStreamSynchronize, stream)
        finally:
            cu.cuCtxPopCurrent()


class BindingsStream(Stream):
    def __init__(self) -> None:
        self._stream = _call(cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING)
        self.handle = int(self._stream)

    # These pass addresses, because the bindings take an array of one number for an address.
    def upload(self, destination: int, source: np.ndarray) -> None:
        _call(cu.cuMemcpyHtoDAsync, destination, source.ctypes.data, source.nbytes, self._stream)

    def download(self, destination: np.ndarray, source: int) -> None:
        _call(
            cu.cuMemcpyDtoHAsync, destination.ctypes.data, source, destination.nbytes, self._stream
        )

    def copy(self, destination: int, source: int, size: int) -> None:
        _call(cu.cuMemcpyDtoDAsync, destination, source, size, self._stream)

    def launch(self, kernel: Any, grid: Grid, block: Grid, pointers: Sequence[int]) -> None:
        arguments = (tuple(pointers), (ctypes.c_void_p,) * len(pointers))
        _call(cu.cuLaunchKernel, kernel, *grid, *block, 0, self._stream, arguments, 0)

    def capture(self, enqueue: Callable[[], None]) -> Graph:
        # Relaxed, so that recording forbids nothing to the program's other threads.
        mode = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        _call(cu.cuStreamBeginCapture, self._stream, mode)
        try:
            enqueue()
        except BaseException:
            error, unfinished = cu.cuStreamEndCapture(self._stream)
            if not error:
                cu.cuGraphDestroy(unfinished)
            raise
        graph = _call(cu.cuStreamEndCapture, self._stream)
        try:
            runnable = _call(cu.cuGraphInstantiate, graph, 0)
        finally:
            cu.cuGraphDestroy(graph)
        return Graph(
            partial(_call, cu.cuGraphLaunch, runnable, self._stream),
            partial(cu.cuGraphExecDestroy, runnable),
        )

    def is_idle(self) -> bool:
        return bool(cu.cuStreamQuery(self._stream)[0] != cu.CUresult.CUDA_ERROR_NOT_READY)

    def synchronize(self) -> None:
        _call(cu.cuStreamSynchronize, self._stream)

    def close(self) -> None:
        cu.cuStreamDestroy(self._stream)
