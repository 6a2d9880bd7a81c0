"""What TensorRT-RTX needs besides. It builds without a GPU, and compiles kernels when it runs."""

from __future__ import annotations

import threading
from typing import Any

from deployrt.cache import Cache
from deployrt.errors import BackendError

# By default it builds for SM 8.0 and later, which leaves out the RTX 20 series.
CAPABILITY = "CURRENT"


def configure_build(trt: Any, config: Any) -> None:
    config.num_compute_capabilities = 1
    if not config.set_compute_capability(getattr(trt.ComputeCapability, CAPABILITY), 0):
        raise BackendError("TensorRT-RTX does not build for this GPU")
    config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)  # Or a run may not be recordable.


class KernelCache:
    """Keeps an engine's compiled kernels from one start to the next."""

    def __init__(self, trt: Any, engine: Any, cache: Cache, key: str, label: str) -> None:
        self._cache, self._key, self._label = cache, key, label
        self._lock = threading.Lock()
        runtime_config = engine.create_runtime_config()
        kernels = runtime_config.create_runtime_cache()
        self._saved = cache.get("rtx-kernels", key) or b""
        if self._saved:
            kernels.deserialize(self._saved)  # It refuses those of another driver, and stays empty.
        runtime_config.set_runtime_cache(kernels)
        runtime_config.set_execution_context_allocation_strategy(
            trt.ExecutionContextAllocationStrategy.USER_MANAGED
        )
        # Or a CUDA graph keeps the general kernels that run until the special ones are ready.
        runtime_config.dynamic_shapes_kernel_specialization_strategy = (
            trt.DynamicShapesKernelSpecializationStrategy.EAGER
        )
        self.runtime_config, self._kernels = runtime_config, kernels

    def save(self) -> None:
        """Call it after the first run of each shape, which compiles what is missing."""
        with self._lock:
            kernels = self._kernels
            compiled = bytes(kernels.serialize() or b"")
            if compiled and compiled != self._saved:
                self._cache.put("rtx-kernels", self._key, compiled, self._label)
                self._saved = compiled
