"""Running the network on ONNX Runtime."""

import importlib.util
from pathlib import Path
from typing import Any, Dict

import numpy as np

from .errors import BundleError, UnavailableError, log

_OLDEST_NUMPY = "1.16.6"  # With an older one ONNX Runtime imports, and then crashes the process.
_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


class Session:
    def __init__(self, file: Path, precision: str, gpu: bool) -> None:
        ort = _import()
        providers = [_CUDA, _CPU] if gpu and _CUDA in ort.get_available_providers() else [_CPU]
        options = ort.SessionOptions()
        options.log_severity_level = 3
        try:
            self._session = ort.InferenceSession(file.read_bytes(), options, providers=providers)
        except Exception as error:  # Its errors share no other base.
            raise BundleError(f"ONNX Runtime could not load {file}: {error}") from error
        self._session.disable_fallback()  # Or a failed run moves to the CPU without a word.
        where = "GPU" if _CUDA in self._session.get_providers() else "CPU"
        if gpu and where == "CPU":
            log.warning("This ONNX Runtime cannot use the GPU, so it runs on the CPU")
        self.description = f"ONNX Runtime {ort.__version__} on the {where}, {precision.upper()}"
        self._names = [output.name for output in self._session.get_outputs()]

    def run(self, feeds: Dict[str, np.ndarray]) -> Dict[str, np.ndarray]:
        try:
            return dict(zip(self._names, self._session.run(self._names, feeds)))
        except Exception as error:
            raise BundleError(f"ONNX Runtime could not run the network: {error}") from error

    def close(self) -> None:
        del self._session


def _import() -> Any:
    if importlib.util.find_spec("onnxruntime") is None:
        raise UnavailableError("ONNX Runtime is not installed")
    if np.lib.NumpyVersion(np.__version__) < _OLDEST_NUMPY:
        raise UnavailableError(
            f"ONNX Runtime needs NumPy {_OLDEST_NUMPY} or later, and this is {np.__version__}"
        )
    try:
        import onnxruntime
    except (ImportError, OSError) as error:
        raise UnavailableError(f"ONNX Runtime cannot be imported ({error})") from error
    return onnxruntime
