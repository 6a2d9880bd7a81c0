"""The TensorRT that is installed, and its log. Only names that 8.0 to 8.6 share are used."""

import functools
from collections import deque
from contextlib import contextmanager
from typing import Any, Deque, Iterator, List

from .errors import BundleError, UnavailableError, log


class TensorRT:
    def __init__(self, trt: Any) -> None:
        self.trt, self.version = trt, str(trt.__version__)
        self.series: List[int] = [int(part) for part in self.version.split(".")[:2]]
        if self.series[0] != 8:
            advice = "install deployrt itself" if self.series[0] > 8 else "JetPack 4.6 has one"
            raise UnavailableError(
                f"TensorRT is {self.version}, and a bundle needs 8.0 to 8.6 ({advice})"
            )
        errors: Deque[str] = deque(maxlen=4)
        self._errors = errors
        worst, notable = int(trt.Logger.ERROR), int(trt.Logger.WARNING)

        class Log(trt.ILogger):
            def __init__(self) -> None:
                trt.ILogger.__init__(self)

            def log(self, severity: Any, message: str) -> None:
                if int(severity) <= worst:
                    errors.append(message.strip())
                if int(severity) <= notable:
                    log.debug("TensorRT: %s", message)

        self.logger = Log()
        trt.init_libnvinfer_plugins(self.logger, "")  # The parser makes some layers of them.

    def failure(self, what: str, cure: str = "") -> BundleError:
        """Most of TensorRT's calls just return nothing, and leave the reason in the log."""
        account = "; ".join(self._errors) or "it gave no reason"
        self._errors.clear()
        return BundleError(f"TensorRT {self.version} could not {what}: {account}. {cure}".strip())

    @contextmanager
    def doing(self, what: str) -> Iterator[None]:
        """Others raise: a builder or runtime that cannot start gives TypeError."""
        self._errors.clear()
        try:
            yield
        except (RuntimeError, MemoryError, TypeError) as error:
            self._errors.append(repr(error))
            raise self.failure(what) from error


@functools.lru_cache(maxsize=None)  # TensorRT keeps the first logger until the process ends.
def load_tensorrt() -> TensorRT:
    try:
        import tensorrt
    except (ImportError, OSError) as error:
        raise UnavailableError(
            f"TensorRT cannot be imported ({error}). JetPack installs it for the system's "
            "python3, and a venv sees it only with --system-site-packages"
        ) from error
    return TensorRT(tensorrt)
