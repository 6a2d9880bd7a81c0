"""A loaded engine, shared by a session and its clones."""

from __future__ import annotations

from typing import Any, NamedTuple

from deployrt.cuda.driver import Driver
from deployrt.cuda.tensorrt import TensorRT
from deployrt.errors import BackendError
from deployrt.tensors import ShapeRange, TensorSpec


class Context(NamedTuple):
    # A tuple drops its items last first, and each of these must outlive the next.
    runtime: Any
    engine: Any
    execution: Any


class Engine:
    def __init__(self, library: TensorRT, driver: Driver, plan: bytes) -> None:
        self.library, self.driver = library, driver
        with driver:
            engine, runtime = library.deserialize(plan)
        self.inputs, self.outputs = library.tensors(engine)
        self.ranges = {spec.name: _range_of(engine, spec) for spec in self.inputs}
        self._unused = [(runtime, engine)]
        # TensorRT 8 lets only one context use a profile, so each further one needs its own engine.
        exclusive = library.is_series_8 and not all(spec.is_static for spec in self.inputs)
        self._plan = plan if exclusive else None

    def create_context(self) -> Context:
        """The driver's context must be current."""
        if self._plan is None:
            runtime, engine = self._unused[0]
        else:
            try:
                runtime, engine = self._unused.pop()
            except IndexError:
                engine, runtime = self.library.deserialize(self._plan)
        with self.library.explaining("prepare the engine", "Check the GPU's free memory."):
            execution = engine.create_execution_context()
            if execution is None:
                raise BackendError("it made no execution context")
        return Context(runtime, engine, execution)


def _range_of(engine: Any, spec: TensorSpec) -> ShapeRange:
    if spec.is_static:
        return ShapeRange.fixed(spec.shape)
    return ShapeRange(*map(tuple, engine.get_tensor_profile_shape(spec.name, 0)))
