"""FastDeploy's tensor types, over NumPy arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from deployrt.enums import Device, NamedEnum
from deployrt.errors import InputError
from deployrt.tensors import TensorSpec


class FDDataType(NamedEnum):
    BOOL = 0
    INT16 = 1
    INT32 = 2
    INT64 = 3
    FP16 = 4
    FP32 = 5
    FP64 = 6
    UINT8 = 20
    INT8 = 21


_BY_NUMPY_NAME = {kind.name.lower().replace("fp", "float"): kind for kind in FDDataType}


def _data_type(numpy_name: str) -> FDDataType:
    if numpy_name not in _BY_NUMPY_NAME:
        raise InputError(f"FDDataType has no {numpy_name}, only {', '.join(_BY_NUMPY_NAME)}")
    return _BY_NUMPY_NAME[numpy_name]


@dataclass(repr=False)
class TensorInfo:
    """A model's input or output. An unknown dimension is -1."""

    name: str
    shape: list[int]
    dtype: FDDataType

    @classmethod
    def from_spec(cls, spec: TensorSpec) -> TensorInfo:
        return cls(spec.name, list(spec.shape), _data_type(spec.dtype))

    def __repr__(self) -> str:
        return f"TensorInfo(name : '{self.name}', dtype : '{self.dtype}', shape : '{self.shape}')"


class FDTensor:
    """A named tensor in host memory."""

    __slots__ = ("_array", "name")
    device = Device.CPU

    def __init__(self, array: np.ndarray | None = None, name: str = "") -> None:
        self.name = name
        self.from_numpy(np.empty(0, np.float32) if array is None else array, share_buffer=True)

    @property
    def shape(self) -> list[int]:
        return list(self._array.shape)

    @property
    def dtype(self) -> FDDataType:
        return _data_type(self._array.dtype.name)

    def from_numpy(self, array: np.ndarray, share_buffer: bool = False) -> None:
        """Hold a copy of ``array``, or with ``share_buffer`` the array itself."""
        array = np.asarray(array)
        _data_type(array.dtype.name)
        self._array = array if share_buffer else array.copy()

    def numpy(self) -> np.ndarray:
        """A copy of the values. ``numpy.asarray(tensor)`` gives them without one."""
        return self._array.copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self._array.astype(dtype or self._array.dtype, copy=bool(copy))

    def to_dlpack(self) -> Any:
        return self._array.__dlpack__()

    @classmethod
    def from_dlpack(cls, name: str, source: Any) -> FDTensor:
        """Share a host tensor's memory, given the tensor or its DLPack capsule."""
        holder = source if hasattr(source, "__dlpack__") else _Capsule(source)
        try:
            return cls(np.from_dlpack(holder), name)
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"Cannot use {name!r} as a tensor in host memory: {error}") from error

    @staticmethod
    def from_external_data(*args: Any) -> NoReturn:
        raise InputError(
            "deployrt makes no tensor from a bare address. Use from_numpy or from_dlpack, "
            "or give an image that is on the GPU straight to a model's predict."
        )

    def print_info(self, prefix: str = "") -> None:
        print(f"{prefix}: {self!r}")  # noqa: T201

    def __repr__(self) -> str:
        return f"FDTensor(name={self.name!r}, shape={self.shape}, dtype={self.dtype})"


@dataclass
class _Capsule:
    """NumPy takes an object that can make a capsule, where FastDeploy takes the capsule."""

    capsule: Any

    def __dlpack__(self, **options: Any) -> Any:
        return self.capsule
