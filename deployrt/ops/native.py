"""The C++ kernels: one library with a C interface, which serves every Python version."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

from deployrt.log import logger, warn_once

_SUFFIX = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")
_FILE_NAME = f"libdeployrt_kernels{_SUFFIX}"
_INTERFACE_VERSION = 5  # kInterfaceVersion in native.cpp.
_CURE = "Reinstall deployrt with a C++ compiler at hand for the faster kernels."
_ARGUMENTS = {"p": ctypes.c_void_p, "i": ctypes.c_int, "n": ctypes.c_size_t}


@functools.cache
def library() -> ctypes.CDLL | None:
    """The loaded library, or None where NumPy has to serve."""
    path = _find()
    if path is None:
        logger.info("The C++ kernels were not built, so NumPy does their work. %s", _CURE)
        return None
    try:
        loaded = ctypes.CDLL(str(path))
        if loaded.deployrt_interface_version() == _INTERFACE_VERSION:
            return loaded
        problem = "it was built from another version of deployrt"
    except (OSError, AttributeError) as error:
        problem = str(error)
    warn_once(f"{path} cannot be used ({problem}), so NumPy does its work. {_CURE}")
    return None


def function(name: str, arguments: str, keeps_gil: bool = False) -> Callable[..., int] | None:
    """``arguments`` has p for a pointer, i for an int and n for a size. Any result is a size."""
    loaded = library()
    return None if loaded is None else _declared(loaded, name, arguments, keeps_gil)


@functools.cache
def _declared(
    loaded: ctypes.CDLL, name: str, arguments: str, keeps_gil: bool
) -> Callable[..., int]:
    kind = ctypes.PYFUNCTYPE if keeps_gil else ctypes.CFUNCTYPE
    prototype = kind(ctypes.c_size_t, *(_ARGUMENTS[letter] for letter in arguments))
    return prototype((f"deployrt_{name}", loaded))


def _find() -> Path | None:
    beside = Path(__file__).with_name(_FILE_NAME)
    if beside.is_file():
        return beside
    # Run from a checkout, Python finds the sources there, but the library is in site-packages.
    for distribution in metadata.distributions(name="deployrt"):
        installed = Path(str(distribution.locate_file(f"deployrt/ops/{_FILE_NAME}")))
        if installed.is_file():
            return installed
    return None
