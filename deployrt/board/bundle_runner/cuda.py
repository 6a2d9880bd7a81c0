"""The few calls of the CUDA driver that an engine needs, through ctypes."""

import ctypes
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any, Dict, Tuple

import numpy as np

from .errors import BundleError, UnavailableError

# Without argument types ctypes cuts addresses to 32 bits, as the calls without _v2 do.
_CALLS: Dict[str, Tuple[Any, ...]] = {
    "cuInit": (c_uint,),
    "cuGetErrorName": (c_int, POINTER(c_char_p)),
    "cuDeviceGet": (POINTER(c_int), c_int),
    "cuDeviceGetName": (c_char_p, c_int, c_int),
    "cuDevicePrimaryCtxRetain": (POINTER(c_void_p), c_int),
    "cuCtxPushCurrent_v2": (c_void_p,),
    "cuCtxPopCurrent_v2": (POINTER(c_void_p),),
    "cuCtxSynchronize": (),
    "cuMemAlloc_v2": (POINTER(c_uint64), c_size_t),
    "cuMemFree_v2": (c_uint64,),
    "cuMemcpyHtoD_v2": (c_uint64, c_void_p, c_size_t),
    "cuMemcpyDtoH_v2": (c_void_p, c_uint64, c_size_t),
}


class Gpu:
    """The first GPU. ``with`` makes its primary context current, in any thread.

    That context is never released, because TensorRT goes on using it until the process ends.
    """

    def __init__(self) -> None:
        device, name, self._context = c_int(), ctypes.create_string_buffer(256), c_void_p()
        try:
            self._driver = ctypes.CDLL("libcuda.so.1")
            for call, types in _CALLS.items():
                getattr(self._driver, call).argtypes = types
            self._call("cuInit", 0)
            self._call("cuDeviceGet", byref(device), 0)
        except (OSError, AttributeError, BundleError) as error:
            raise UnavailableError(f"CUDA finds no GPU ({error})") from error
        self._call("cuDeviceGetName", name, len(name), device)
        self._call("cuDevicePrimaryCtxRetain", byref(self._context), device)
        self.name = name.value.decode("ascii", "replace")

    def __enter__(self) -> None:
        self._call("cuCtxPushCurrent_v2", self._context)

    def __exit__(self, *failure: Any) -> None:
        self._driver.cuCtxPopCurrent_v2(byref(c_void_p()))

    def allocate(self, size: int) -> int:
        address = c_uint64()
        self._call("cuMemAlloc_v2", byref(address), max(size, 1))
        return address.value

    def free(self, address: int) -> None:
        self._driver.cuMemFree_v2(address)  # After a fault this fails too, and would hide it.

    def upload(self, address: int, array: np.ndarray) -> None:
        self._call("cuMemcpyHtoD_v2", address, array.ctypes.data, array.nbytes)

    def download(self, array: np.ndarray, address: int) -> None:
        self._call("cuMemcpyDtoH_v2", array.ctypes.data, address, array.nbytes)

    def wait(self) -> None:
        self._call("cuCtxSynchronize")

    def _call(self, call: str, *arguments: Any) -> None:
        code = getattr(self._driver, call)(*arguments)
        if code:
            name = c_char_p()
            self._driver.cuGetErrorName(code, byref(name))
            raise BundleError(
                f"{call} failed with {(name.value or b'error').decode()}, code {code}"
            )
