"""Running an engine."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing

import numpy as np

from deployrt.backends.base import Binding, DeviceSession, Session
from deployrt.backends.tensorrt.engine import Context, Engine
from deployrt.backends.tensorrt.scratch import Scratch
from deployrt.errors import BackendError, InputError
from deployrt.formats.source import NetworkInfo
from deployrt.tensors import Shape

_TURN_OF_INFER = -1  # It may be called while a stream has batches in flight.


class TensorRTSession(DeviceSession):
    def __init__(self, engine: Engine, info: NetworkInfo, precision: str, origin: str) -> None:
        self.driver, self.ranges = engine.driver, engine.ranges
        self.version, self.precision = engine.library.version, precision
        self.detail = f"{engine.driver.gpu.name}, {origin}"
        self._engine, self._info, self._origin = engine, info, origin
        self._spare_contexts: list[Context] = []  # They are slow to make.
        self._scratch = Scratch(engine.driver)
        self._binding: Binding | None = None  # That of infer.

    def bind(self, shapes: Mapping[str, Shape], turn: int = 0) -> Binding:
        self._unbind()
        return EngineBinding(self._engine, self._spare_contexts, shapes, self._scratch, turn)

    def infer(self, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        inputs = {s.name: _narrowed(s.name, feeds[s.name], s.dtype) for s in self._engine.inputs}
        shapes = {name: array.shape for name, array in inputs.items()}
        with self.driver:
            binding = self._binding
            if binding is None or any(binding.shapes[name] != s for name, s in shapes.items()):
                binding = self._binding = self.bind(shapes, _TURN_OF_INFER)
            for name, array in inputs.items():
                binding.stream.upload(binding.pointers[name], array)
            binding.enqueue()
            outputs = {
                s.name: np.empty(binding.shapes[s.name], s.dtype) for s in self._engine.outputs
            }
            for name, array in outputs.items():
                if array.size:
                    binding.stream.download(array, binding.pointers[name])
            binding.stream.synchronize()
        return {s.name: outputs[s.name].astype(s.dtype, copy=False) for s in self._info.outputs}

    def clone(self) -> Session:
        return TensorRTSession(self._engine, self._info, self.precision, self._origin)

    def close(self) -> None:
        with self.driver:
            self._unbind()
            self._spare_contexts.clear()
            del self._engine

    def _unbind(self) -> None:
        if self._binding is not None:
            self._binding.close()
            self._binding = None


def _narrowed(name: str, array: np.ndarray, dtype: str) -> np.ndarray:
    """TensorRT 8 holds a model's int64 tensors as int32."""
    narrow = array.astype(dtype, copy=False)
    if narrow is not array and array.dtype.kind != "f" and not np.array_equal(narrow, array):
        raise InputError(f"Input {name!r} has values that do not fit this engine's {dtype}")
    return narrow


class EngineBinding(Binding):
    def __init__(
        self,
        engine: Engine,
        spares: list[Context],
        shapes: Mapping[str, Shape],
        scratch: Scratch,
        turn: int,
    ) -> None:
        self._library, self._has_run = engine.library, False
        self._held = [spares.pop() if spares else engine.create_context()]
        execution = self._held[0].execution
        with self._setting_up() as owned:
            owned.callback(lambda: spares.append(self._held.pop()))
            self.stream = owned.enter_context(closing(engine.driver.create_stream()))
            for spec in engine.inputs:
                if not spec.is_static and not execution.set_input_shape(
                    spec.name, shapes[spec.name]
                ):
                    raise InputError(
                        f"The engine refuses {list(shapes[spec.name])} for {spec.name!r}"
                    )
            size = engine.scratch_size(self._held[0])
            address = owned.enter_context(scratch.lend(turn, size))
            if hasattr(execution, "set_device_memory"):
                execution.set_device_memory(address, size)
            else:
                execution.device_memory = address
            for spec in (*engine.inputs, *engine.outputs):
                shape = tuple(execution.get_tensor_shape(spec.name))
                if min(shape, default=0) < 0:
                    raise BackendError(f"The size of the output {spec.name!r} depends on the data")
                pointer = self._allocate(engine.driver, spec.name, shape, spec.dtype)
                if not execution.set_tensor_address(spec.name, pointer):
                    raise BackendError(f"The engine refuses the buffer for {spec.name!r}")

    @property
    def capturable(self) -> bool:
        execution = self._held[0].execution
        return not self._library.is_rtx or bool(execution.is_stream_capturable(self.stream.handle))

    def enqueue(self) -> None:
        if not self._held[0].execution.execute_async_v3(self.stream.handle):
            account = "; ".join(self._library.log.errors)
            raise BackendError(f"TensorRT could not run the engine: {account}")
        if not self._has_run:
            self._has_run = True
            if compiled := self._held[0].kernels:
                compiled.save()
