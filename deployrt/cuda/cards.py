"""Asking the driver itself for its cards, so that we can say which packages to install for them."""

from __future__ import annotations

import ctypes
import sys

from deployrt.cuda.driver import GpuInfo, driver_version_text

_CAPABILITY_ATTRIBUTES = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR


def load_libcuda() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def list_cards() -> list[GpuInfo]:
    """Empty if there is no driver, or it does not answer."""
    try:
        driver = load_libcuda()
        _call(driver, "cuInit", 0)
        return [_describe(driver, index) for index in range(_number(driver, "cuDeviceGetCount"))]
    except (OSError, AttributeError):
        return []


def find_card(index: int) -> GpuInfo | None:
    return next((card for card in list_cards() if card.index == index), None)


def _describe(driver: ctypes.CDLL, index: int) -> GpuInfo:
    device = _number(driver, "cuDeviceGet", index)
    name, memory = ctypes.create_string_buffer(256), ctypes.c_size_t()
    _call(driver, "cuDeviceGetName", name, len(name), device)
    _call(driver, "cuDeviceTotalMem_v2", ctypes.byref(memory), device)
    major, minor = (
        _number(driver, "cuDeviceGetAttribute", which, device) for which in _CAPABILITY_ATTRIBUTES
    )
    version = driver_version_text(_number(driver, "cuDriverGetVersion"))
    return GpuInfo(index, name.value.decode(), (major, minor), memory.value, version)


def _number(driver: ctypes.CDLL, function: str, *arguments: int) -> int:
    answer = ctypes.c_int()
    _call(driver, function, ctypes.byref(answer), *arguments)
    return answer.value


def _call(driver: ctypes.CDLL, function: str, *arguments: object) -> None:
    if status := getattr(driver, function)(*arguments):
        raise OSError(f"{function} failed with {status}")
