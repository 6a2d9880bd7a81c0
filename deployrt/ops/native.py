"""The C++ kernels: one library with a C interface, which serves every Python version."""

from __future__ import annotations

import ctypes
import functools
import sys
from importlib import metadata
from pathlib import Path

from deployrt.log import logger, warn_once

_SUFFIX = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")
_FILE_NAME = f"libdeployrt_kernels{_SUFFIX}"
_INTERFACE_VERSION = 3  # kInterfaceVersion in native.cpp.
_CURE = "Reinstall deployrt with a C++ compiler at hand for the faster kernels."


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
