"""What the runtime asks of a backend."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from deployrt.errors import BackendError
from deployrt.formats.store import ModelStore
from deployrt.graph.target import Target
from deployrt.option import RuntimeOption
from deployrt.tensors import Shape, ShapeRange, TensorSpec

if TYPE_CHECKING:
    from deployrt.cuda.driver import Driver, Stream

IN_FLOATS = "quantised layers in floats"


def may_be_quantised(graph: bytes) -> bool:
    """A quick look, which spares other models a conversion."""
    return any(word in graph for word in (b"uantizeLinear", b"QLinear", b"Integer"))


@dataclass(frozen=True)
class LoadRequest:
    """All that a backend needs to start. Each backend module has ``load(request, gpu)``."""

    store: ModelStore
    option: RuntimeOption
    # The shapes that the caller will feed, by input name, where it knows them.
    shapes: Mapping[str, ShapeRange] = field(default_factory=dict)
    # Makes the inputs for a real photo, where the caller knows the preprocessing.
    sample: Callable[[], dict[str, np.ndarray]] | None = field(default=None, compare=False)
    plain: bool = False  # Load without optimisations, to judge a session that has them.
    # Given to a load in the background, which gives up when this says that nobody waits for it.
    wanted: Callable[[], bool] | None = field(default=None, compare=False)

    def input_patterns(self) -> list[Shape]:
        """Each input's shape as it will be fed, with -1 for a size that varies."""
        known = {spec.name: spec.shape for spec in self.store.info.inputs}
        known |= {name: sizes.pattern for name, sizes in self.shapes.items()}
        return list(known.values())

    def onnx(self, half: bool = False, lower_ops: tuple[str, ...] = (), **wishes: Any) -> bytes:
        """The network with its known sizes fixed, in operators that every backend has.

        ``wishes`` are further fields of ``Target``.
        """
        sizes = tuple((name, known.pattern) for name, known in self.shapes.items())
        target = Target(("DeformConv", *lower_ops), half=half, input_shapes=sizes, **wishes)
        return self.store.onnx(target)


class BuildPendingError(BackendError):
    """The backend needs a long build, and the option says not to wait for it."""


class Builds(ABC):
    """What ``builds(request_for)`` returns, in a backend that builds anew for each largest batch.
    ``request_for(batch)`` gives the request that would start that build."""

    @abstractmethod
    def likely_saved(self) -> set[int]:
        """The batch sizes for which ``is_saved`` is worth asking."""

    @abstractmethod
    def is_saved(self, batch: int) -> bool: ...

    @abstractmethod
    def suits(self, batch: int) -> bool:
        """Whether that build is worth making although the user did not ask for it."""


class Session(ABC):
    """A network loaded on one backend. One thread uses it at a time."""

    version: str  # Of the vendor's library.
    precision: str = "fp32"  # What it really computes in.
    max_batch: int | None = None  # The runtime splits larger batches.
    calls_at_once: int = 1  # It takes so many clones, all at work, to use all of its cores.
    # The shapes that it accepts, by input name. The request's apply where this is None.
    ranges: Mapping[str, ShapeRange] | None = None
    detail: str = ""  # Anything else that the report should say.

    def note_integers(self, count: int, layers: int) -> None:
        """Say how many of a quantised network's layers really run in integers."""
        note = f"{count} of {layers} layers in INT8" if count else IN_FLOATS
        self.precision = "int8" if count else self.precision
        self.detail = ", ".join(filter(None, (self.detail, note)))

    def new_input(self, spec: TensorSpec, shape: Shape) -> np.ndarray:
        """An unfilled array, with the strides that this backend reads fastest."""
        return np.empty(shape, spec.dtype)

    @abstractmethod
    def infer(self, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Run checked inputs, contiguous or from ``new_input``. The outputs may be overwritten by
        the next call."""

    @abstractmethod
    def clone(self) -> Session:
        """A session that shares the weights, for another thread. It outlives this one."""

    @abstractmethod
    def close(self) -> None:
        """Release what this session holds."""


class Binding(ABC):
    """Device buffers for one set of input shapes, and the means to run the network on them."""

    stream: Stream
    pointers: dict[str, int]  # Of every input and output.
    shapes: dict[str, Shape]
    dtypes: dict[str, str]  # An engine may hold an int64 tensor as int32.

    @property
    def capturable(self) -> bool:
        """Whether ``enqueue`` may be recorded in a CUDA graph. Ask after its first run."""
        return False

    @abstractmethod
    def enqueue(self) -> None:
        """Queue the network on ``stream``. It need not have finished on return."""

    def close(self) -> None:
        """Release the buffers. The stream must be idle."""
        self._owned.close()

    @contextmanager
    def _setting_up(self) -> Iterator[ExitStack]:
        """Collects what ``close`` releases, and releases it at once if the set-up fails."""
        self.pointers, self.shapes, self.dtypes = {}, {}, {}
        with ExitStack() as self._owned:
            yield self._owned
            self._owned = self._owned.pop_all()

    def _allocate(self, driver: Driver, name: str, shape: Shape, dtype: str) -> int:
        memory = driver.allocate(math.prod(shape) * np.dtype(dtype).itemsize)
        self._owned.callback(memory.close)
        self.pointers[name], self.shapes[name] = memory.pointer, shape
        self.dtypes[name] = dtype
        return memory.pointer


class DeviceSession(Session):
    """A session whose inputs and outputs can stay on the GPU."""

    driver: Driver

    @abstractmethod
    def bind(self, shapes: Mapping[str, Shape], turn: int = 0) -> Binding:
        """Allocate for these input shapes. The driver's context must be current.

        Bindings of one ``turn`` may share memory, so only one of them may be running at a time.
        """
