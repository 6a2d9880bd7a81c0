"""The TensorRT library that is installed: its log, and loading engines with it."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from deployrt.errors import BackendError
from deployrt.extras import require
from deployrt.log import logger
from deployrt.tensors import TensorSpec

_DTYPES = {"FLOAT": "float32", "HALF": "float16"}
_vendor_log = logger.getChild("tensorrt")


class TensorRT:
    """TensorRT 8.5 to 11, or TensorRT-RTX. Differences are found by feature, not by version."""

    def __init__(self, module: ModuleType) -> None:
        self.trt = module
        self.is_rtx = module.__name__ == "tensorrt_rtx"
        self.version = f"{'RTX ' * self.is_rtx}{module.__version__}"
        if not hasattr(module.IExecutionContext, "execute_async_v3"):
            raise BackendError(
                f"TensorRT {self.version} is older than 8.5",
                "Upgrade it, or use deployrt export --target tensorrt-8.2 with trtexec.",
            )
        self.has_fp16_flag = hasattr(module.BuilderFlag, "FP16")
        self.is_series_8 = not hasattr(module.DataType, "INT64")
        self.log = _make_log(module)
        if hasattr(module, "init_libnvinfer_plugins"):
            module.init_libnvinfer_plugins(self.log, "")

    @contextmanager
    def explaining(self, what: str, cure: str = "") -> Iterator[None]:
        """Add TensorRT's own account to a failure, as most of its calls just return nothing."""
        self.log.errors.clear()
        try:
            yield
        except (BackendError, RuntimeError, TypeError, ValueError) as error:
            account = "; ".join([str(error), *self.log.errors])
            raise BackendError(
                f"TensorRT {self.version} could not {what}: {account}", cure
            ) from error

    def deserialize(self, plan: bytes) -> tuple[Any, Any]:
        """The engine, and the runtime that must outlive it. A context must be current."""
        cure = "An engine works only with the TensorRT version and kind of GPU that built it."
        with self.explaining("load the engine", cure):
            runtime = self.trt.Runtime(self.log)
            engine = runtime.deserialize_cuda_engine(plan)
            if engine is None:
                raise BackendError("it was refused")
        return engine, runtime

    def tensors(self, engine: Any) -> tuple[tuple[TensorSpec, ...], tuple[TensorSpec, ...]]:
        """An engine's inputs and outputs."""
        inputs: list[TensorSpec] = []
        outputs: list[TensorSpec] = []
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            if engine.get_tensor_format(name) != self.trt.TensorFormat.LINEAR:
                raise BackendError(f"The engine's tensor {name!r} is not in the linear format")
            if engine.get_tensor_location(name) != self.trt.TensorLocation.DEVICE:
                raise BackendError(f"The engine's tensor {name!r} is a shape held on the host")
            kind = engine.get_tensor_dtype(name).name
            try:
                dtype = np.dtype(_DTYPES.get(kind, kind.lower())).name
            except TypeError:
                raise BackendError(f"The engine's tensor {name!r} has the type {kind}") from None
            is_input = engine.get_tensor_mode(name) == self.trt.TensorIOMode.INPUT
            spec = TensorSpec(name, tuple(engine.get_tensor_shape(name)), dtype)
            (inputs if is_input else outputs).append(spec)
        return tuple(inputs), tuple(outputs)


def _make_log(trt: Any) -> Any:
    severity = trt.ILogger.Severity

    class Log(trt.ILogger):
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.errors: deque[str] = deque(maxlen=4)
            self.shows_info = False
            self.timings = 0  # The only sign of progress that TensorRT 8 gives.

        def log(self, level: Any, message: str) -> None:
            if level == severity.VERBOSE:
                self.timings += "Timing Runner" in message
                return
            if level in (severity.INTERNAL_ERROR, severity.ERROR):
                self.errors.append(message.strip())
            _vendor_log.log(logging.INFO if self.shows_info else logging.DEBUG, "%s", message)

    return Log()


@cache
def _wrap(module: ModuleType) -> TensorRT:
    # TensorRT keeps the first logger that it is given for the life of the process.
    return TensorRT(module)


def load_tensorrt() -> TensorRT:
    try:
        return _wrap(require("tensorrt", "tensorrt"))
    except BackendError as error:
        try:
            return _wrap(require("tensorrt_rtx", "tensorrt-rtx"))
        except BackendError:
            raise error from error.__cause__
