"""A loaded engine, shared by a session and its clones."""

from __future__ import annotations

from typing import Any, NamedTuple

from deployrt.backends.tensorrt.integers import count_integer_layers, inspect_layers
from deployrt.backends.tensorrt.rtx import KernelCache
from deployrt.cache import make_key
from deployrt.cuda.driver import Driver, OutOfMemoryError
from deployrt.cuda.tensorrt import TensorRT
from deployrt.formats.source import content_digest
from deployrt.formats.store import ModelStore
from deployrt.tensors import ShapeRange, TensorSpec


class Context(NamedTuple):
    # A tuple drops its items last first, and each of these must outlive the next.
    runtime: Any
    engine: Any
    kernels: KernelCache | None
    execution: Any


class Engine:
    def __init__(self, library: TensorRT, driver: Driver, store: ModelStore, plan: bytes) -> None:
        self.library, self.driver = library, driver
        with driver:
            engine, runtime = library.deserialize(plan)
            self._kernels = None
            if library.is_rtx:
                key = make_key(content_digest([plan]), driver.gpu.name)
                self._kernels = KernelCache(
                    library.trt, engine, store.cache, key, store.source.name
                )
        self.inputs, self.outputs = library.tensors(engine)
        self.ranges = {spec.name: _range_of(engine, spec) for spec in self.inputs}
        # Of the layers with weights: those in INT8, and all.
        self.integer_layers = (0, 0)
        if store.is_quantised:
            with driver:
                self.integer_layers = count_integer_layers(inspect_layers(library.trt, engine))
        self._unused = [(runtime, engine)]
        # TensorRT 8 lets only one context use a profile, so each further one needs its own engine.
        exclusive = library.is_series_8 and not all(spec.is_static for spec in self.inputs)
        self._plan = plan if exclusive else None

    def create_context(self) -> Context:
        """One that has no scratch memory yet. The driver's context must be current."""
        if self._plan is None:
            runtime, engine = self._unused[0]
        else:
            try:
                runtime, engine = self._unused.pop()
            except IndexError:
                engine, runtime = self.library.deserialize(self._plan)
        cure = "Check the GPU's free memory."
        with self.library.explaining("prepare the engine", cure):
            trt: Any = self.library.trt
            if self._kernels is not None:
                execution = engine.create_execution_context(self._kernels.runtime_config)
            elif self.library.is_series_8:
                execution = engine.create_execution_context_without_device_memory()
            else:
                strategy = trt.ExecutionContextAllocationStrategy.USER_MANAGED
                execution = engine.create_execution_context(strategy)
        if execution is None:
            account = "; ".join(self.library.log.errors)
            raise OutOfMemoryError(f"TensorRT made no execution context: {account}", cure)
        return Context(runtime, engine, self._kernels, execution)

    def scratch_size(self, context: Context) -> int:
        """For the shapes that are set. TensorRT 8 knows only the size for the largest."""
        engine, execution = context.engine, context.execution
        if not hasattr(engine, "device_memory_size_v2"):
            return int(engine.device_memory_size)
        varies = not all(spec.is_static for spec in self.inputs)
        fitted = execution.update_device_memory_size_for_shapes() if varies else 0
        return int(fitted or engine.device_memory_size_v2)


def _range_of(engine: Any, spec: TensorSpec) -> ShapeRange:
    if spec.is_static:
        return ShapeRange.fixed(spec.shape)
    return ShapeRange(*map(tuple, engine.get_tensor_profile_shape(spec.name, 0)))
