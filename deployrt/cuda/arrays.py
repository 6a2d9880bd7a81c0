"""Arrays that other libraries keep on the GPU, read through DLPack or the CUDA array interface."""

from __future__ import annotations

import ctypes
from typing import Any, NamedTuple

import numpy as np

from deployrt.errors import InputError

DEFAULT_STREAM = 1
_DLPACK_GPU_TYPES = (2, 13)  # Device and managed memory.
_DLPACK_KINDS = {0: "int", 1: "uint", 2: "float"}


class DeviceArray(NamedTuple):
    pointer: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # In elements.
    dtype: str
    stream: int  # Its content is ready once this stream is idle.
    owner: object  # Keeps the memory alive.

    def span(self) -> tuple[int, int]:
        """The lowest address and the size of the memory that a uint8 array reaches."""
        reaches = [(size - 1) * step for size, step in zip(self.shape, self.strides, strict=True)]
        return self.pointer + sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + 1


class _DlTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("kind", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _offers_gpu_dlpack(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _DLPACK_GPU_TYPES


def is_on_gpu(value: Any) -> bool:
    return _offers_gpu_dlpack(value) or hasattr(value, "__cuda_array_interface__")


def as_device_array(value: Any) -> DeviceArray | None:
    """Describe ``value`` if it lives on a GPU."""
    if isinstance(value, np.ndarray):
        return None
    # DLPack comes first: torch's array interface does not say which stream is writing.
    if _offers_gpu_dlpack(value):
        try:
            return from_dlpack(value.__dlpack__(stream=DEFAULT_STREAM))
        except (BufferError, RuntimeError) as error:
            raise InputError(f"The GPU array cannot be shared: {error}") from error
    interface = getattr(value, "__cuda_array_interface__", None)
    if interface is None:
        return None
    if interface.get("mask") is not None:
        raise InputError("A masked GPU array cannot be an image")
    dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    strides = tuple(step // dtype.itemsize for step in interface.get("strides") or ())
    stream = interface.get("stream") or DEFAULT_STREAM
    pointer = int(interface["data"][0])
    return DeviceArray(pointer, shape, strides or _dense(shape), dtype.name, int(stream), value)


def from_dlpack(capsule: object) -> DeviceArray:
    # The capsule is left unconsumed, so dropping it releases the tensor.
    tensor = _DlTensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else _dense(shape)
    dtype = f"{_DLPACK_KINDS.get(tensor.kind, 'other')}{tensor.bits}"
    pointer = (tensor.data or 0) + tensor.byte_offset
    return DeviceArray(pointer, shape, strides, dtype, DEFAULT_STREAM, capsule)


def _dense(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(int(np.prod(shape[axis + 1 :])) for axis in range(len(shape)))
