"""A session on the CUDA provider whose inputs and outputs can stay on the GPU."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from deployrt.backends.base import Binding, DeviceSession
from deployrt.backends.ort.bindings import EagerBinding, ReplayBinding
from deployrt.backends.ort.provider import CudaProvider
from deployrt.backends.ort.session import OrtSession
from deployrt.cuda.driver import Driver, OutOfMemoryError, Stream
from deployrt.errors import BackendError
from deployrt.log import logger
from deployrt.tensors import Shape

# New plans for every convolution cost about as much as this many runs lose without any.
_REPEATS_WORTH_PLANS = 150
_MOST_KNOWN_SHAPES = 4096
# These wait for a value from the GPU, which a recorded graph cannot do.
_NEVER_REPLAYED = {"Compress", "If", "Loop", "NonMaxSuppression", "NonZero", "Scan", "Unique"}


class _Shared:
    """What a session and its clones all run on, one at a time.

    ONNX Runtime keeps cuDNN's plans for the last input size only, and making them takes fifty times
    as long as a run. So they are made for a size that repeats, and all other sizes go to a second
    session, which has matrix products in place of convolutions.
    """

    def __init__(self, provider: CudaProvider, driver: Driver) -> None:
        self._provider, self._lock = provider, threading.Lock()
        self._sessions: list[Any] = []
        with driver:
            self.stream = driver.create_stream()
            weakref.finalize(self, _release, driver, self.stream, self._sessions).atexit = False
            self._sessions.append(provider.open(self.stream))
        self._planned = self._last = tuple[Shape, ...]()
        self._repeats = 0
        self._replans = not provider.has_one_size and "Conv" in provider.operators
        self.can_replay = provider.has_one_size and _NEVER_REPLAYED.isdisjoint(provider.operators)
        self.output_shapes: dict[object, dict[str, Shape]] = {}  # By the inputs' shapes.

    @contextmanager
    def session_for(self, shapes: tuple[Shape, ...]) -> Iterator[Any]:
        with self._lock:
            self._repeats = self._repeats + 1 if shapes == self._last else 0
            self._last = shapes
            is_worth_plans = not self._planned or self._repeats >= _REPEATS_WORTH_PLANS
            if is_worth_plans or not self._replans:
                self._planned = shapes
            if shapes != self._planned and len(self._sessions) == 1:
                self._sessions.append(self._provider.open_for_any_size(self.stream))
            yield self._sessions[shapes != self._planned]


def _release(driver: Driver, stream: Stream, sessions: list[Any]) -> None:
    with driver:
        # A callback of the last run may be queued, and aborts if it outlives its session.
        with suppress(BackendError):
            stream.synchronize()
        sessions.clear()
        stream.close()


class OrtDeviceSession(OrtSession, DeviceSession):
    def __init__(self, provider: CudaProvider, driver: Driver) -> None:
        super().__init__(provider.ort, None, provider.request.store.info)
        self.driver, self.detail = driver, driver.gpu.name
        self._provider, self._shared = provider, _Shared(provider, driver)

    def infer(self, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        shapes = tuple(feeds[spec.name].shape for spec in self._info.inputs)
        with self.driver, self._shared.session_for(shapes) as inner:
            return dict(zip(self._outputs, inner.run(self._outputs, dict(feeds)), strict=True))

    def bind(self, shapes: Mapping[str, Shape], turn: int = 0) -> Binding:
        shapes, shared = {**shapes, **self._output_shapes(shapes)}, self._shared
        if shared.can_replay:
            try:
                return ReplayBinding(self._provider, self.driver, shapes)
            except OutOfMemoryError:
                raise
            except Exception as error:  # Its exceptions share no base class.
                shared.can_replay = False
                logger.info("ONNX Runtime runs without a CUDA graph, which costs speed: %s", error)
        return EagerBinding(self.driver, self._info, shapes, shared.stream, shared.session_for)

    def _output_shapes(self, shapes: Mapping[str, Shape]) -> dict[str, Shape]:
        """By a run, since a file may declare the shapes of the one size that it was traced at."""
        known, key = self._shared.output_shapes, tuple(shapes.items())
        if (found := known.get(key)) is None:
            if len(known) >= _MOST_KNOWN_SHAPES:
                known.clear()
            trial = {one.name: np.ones(shapes[one.name], one.dtype) for one in self._info.inputs}
            found = known[key] = {name: array.shape for name, array in self.infer(trial).items()}
        return found

    def close(self) -> None:
        del self._shared  # The last clone to let go releases it.
