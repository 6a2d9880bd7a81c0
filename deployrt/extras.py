"""Importing optional packages, with their telemetry off and a cure when they are missing."""

import importlib
import os
import sys
import threading
from types import ModuleType

from deployrt.errors import BackendError

_TELEMETRY_OFF = {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}
_openvino_import_lock = threading.Lock()


def install_hint(extra: str | None) -> str:
    """The command that installs an extra, or the base dependencies for ``None``."""
    return f'Run pip install "{f".[{extra}]" if extra else "."}" in the deployrt folder.'


def require(module: str, extra: str | None) -> ModuleType:
    """Import ``module``, or raise a ``BackendError`` that names the extra which brings it."""
    for name, value in _TELEMETRY_OFF.items():
        os.environ.setdefault(name, value)
    try:
        loaded = _import_openvino() if module == "openvino" else importlib.import_module(module)
        # Any folder of that name beside the program imports as an empty package.
        if getattr(loaded, "__file__", "") is None:
            raise ModuleNotFoundError(name=module)
        return loaded
    except Exception as error:  # Vendor packages raise all sorts when a library is missing.
        missing = isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(
            f"{error.name}."
        )
        reason = f"{module} is not installed" if missing else f"{module} cannot be loaded: {error}"
        raise BackendError(reason, install_hint(extra)) from error


def _import_openvino() -> ModuleType:
    # Importing openvino sends a usage event, and no variable turns that off. With its telemetry
    # package hidden it uses a silent stand-in of its own.
    with _openvino_import_lock:
        hide = "openvino_telemetry" not in sys.modules
        if hide:
            sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        try:
            return importlib.import_module("openvino")
        finally:
            if hide:
                del sys.modules["openvino_telemetry"]
