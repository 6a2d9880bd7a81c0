"""Running ONNX Runtime on buffers that stay on the GPU."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, closing, suppress
from typing import Any

import numpy as np

from deployrt.backends.base import Binding
from deployrt.backends.ort.provider import CudaProvider
from deployrt.cuda.driver import Driver, Graph, Stream
from deployrt.errors import BackendError
from deployrt.formats.source import NetworkInfo
from deployrt.tensors import Shape

_RUNS_TO_SETTLE = 2  # The first makes cuDNN's plans, and the second the block for all activations.
_ROUNDING = 1e-3


class _OrtBinding(Binding):
    def _allocate_all(self, driver: Driver, info: NetworkInfo, shapes: Mapping[str, Shape]) -> None:
        self._info, self._gpu = info, driver.gpu.index
        for spec in (*info.inputs, *info.outputs):
            self._allocate(driver, spec.name, shapes[spec.name], spec.dtype)

    def _io_for(self, inner: Any) -> Any:
        io = inner.io_binding()
        for specs, bind in (
            (self._info.inputs, io.bind_input),
            (self._info.outputs, io.bind_output),
        ):
            for name in (spec.name for spec in specs):
                kind = np.dtype(self.dtypes[name]).type
                bind(name, "cuda", self._gpu, kind, self.shapes[name], self.pointers[name])
        return io


class EagerBinding(_OrtBinding):
    """Launches every kernel anew, on a session that other bindings share."""

    def __init__(
        self,
        driver: Driver,
        info: NetworkInfo,
        shapes: Mapping[str, Shape],
        stream: Stream,
        session_for: Callable[[tuple[Shape, ...]], AbstractContextManager[Any]],
    ) -> None:
        self.stream, self._session_for = stream, session_for
        self._inputs = tuple(shapes[spec.name] for spec in info.inputs)
        self._ios: dict[Any, Any] = {}
        with self._setting_up() as owned:
            owned.callback(self._ios.clear)
            self._allocate_all(driver, info, shapes)

    def enqueue(self) -> None:
        try:
            with self._session_for(self._inputs) as inner:
                if inner not in self._ios:
                    self._ios[inner] = self._io_for(inner)
                # It waits. Told not to, it keeps each run's host buffers and aborts when closed.
                inner.run_with_iobinding(self._ios[inner])
        except Exception as error:  # Its exceptions share no base class.
            raise BackendError(f"ONNX Runtime failed to run: {error}") from error


class ReplayBinding(_OrtBinding):
    """Replays one recorded run as a CUDA graph.

    The graph uses memory, on the GPU and on the host, that its session believes to be free. So it
    has a session of its own, which never runs again. ONNX Runtime's own graphs would not do: it
    records one for each calling thread, and keeps them all.
    """

    def __init__(self, provider: CudaProvider, driver: Driver, shapes: Mapping[str, Shape]) -> None:
        info = provider.request.store.info
        with self._setting_up() as owned:
            self.stream = owned.enter_context(closing(driver.create_stream()))
            self._allocate_all(driver, info, shapes)
            inputs = {spec.name: shapes[spec.name] for spec in info.inputs}
            self._inner = provider.open_for(inputs, self.stream)
            owned.callback(self._end_session)
            for spec in info.inputs:
                self.stream.upload(self.pointers[spec.name], np.ones(shapes[spec.name], spec.dtype))
            self._graph = owned.enter_context(closing(self._record(provider.ort)))
            self._check()

    def _record(self, ort: Any) -> Graph:
        io, run = self._io_for(self._inner), self._inner.run_with_iobinding
        for _ in range(_RUNS_TO_SETTLE):
            run(io)
        without_waiting = ort.RunOptions()
        without_waiting.add_run_config_entry("disable_synchronize_execution_providers", "1")
        try:
            graph = self.stream.capture(lambda: run(io, without_waiting))
        finally:
            run(io)  # Gives the recorded run's host buffers back, or closing would abort.
        if graph is None:
            raise BackendError("this CUDA driver library cannot record graphs")
        return graph

    def _check(self) -> None:
        """A replay must write what the session's last run did."""
        expected = self._outputs()
        for name, values in expected.items():
            self.stream.upload(self.pointers[name], np.zeros_like(values))
        self._graph.launch()
        for name, values in self._outputs().items():
            if not np.allclose(values, expected[name], _ROUNDING, _ROUNDING, equal_nan=True):
                raise BackendError(f"a replay gives another {name!r} than a run")

    def _outputs(self) -> dict[str, np.ndarray]:
        names = (spec.name for spec in self._info.outputs)
        outputs = {name: np.empty(self.shapes[name], self.dtypes[name]) for name in names}
        for name, values in outputs.items():
            self.stream.download(values, self.pointers[name])
        self.stream.synchronize()
        return outputs

    def enqueue(self) -> None:
        self._graph.launch()

    def _end_session(self) -> None:
        # A callback of its last run may be queued, and aborts if it outlives the session.
        with suppress(BackendError):
            self.stream.synchronize()
        del self._inner
