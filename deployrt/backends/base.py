"""What the runtime asks of a backend."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from deployrt.formats.store import ModelStore
from deployrt.option import RuntimeOption
from deployrt.tensors import Shape, ShapeRange

if TYPE_CHECKING:
    from deployrt.cuda.driver import Driver, Stream


@dataclass(frozen=True)
class LoadRequest:
    """All that a backend needs to start. Each backend module has ``load(request, gpu)``."""

    model: ModelStore
    option: RuntimeOption
    # The shapes that the caller will feed, by input name, where it knows them.
    shapes: Mapping[str, ShapeRange] = field(default_factory=dict)

    def input_shapes(self, batch: int) -> tuple[tuple[str, Shape], ...]:
        """The known sizes for ``Target.input_shapes``, at one batch size or -1 for any."""
        return tuple((name, (batch, *known.pattern[1:])) for name, known in self.shapes.items())


class Session(ABC):
    """A network loaded on one backend. One thread uses it at a time."""

    version: str  # Of the vendor's library.
    precision: str = "fp32"  # What it really computes in.
    max_batch: int | None = None  # The runtime splits larger batches.
    detail: str = ""  # Anything else that the report should say.

    @abstractmethod
    def infer(self, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Run checked, contiguous inputs. The outputs may be overwritten by the next call."""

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
    capturable: bool  # Whether ``enqueue`` may be recorded in a CUDA graph.

    @abstractmethod
    def enqueue(self) -> None:
        """Queue the network on ``stream`` without waiting for it."""

    @abstractmethod
    def close(self) -> None:
        """Release the buffers."""


class DeviceSession(Session):
    """A session whose inputs and outputs can stay on the GPU."""

    driver: Driver

    @abstractmethod
    def bind(self, shapes: Mapping[str, Shape]) -> Binding:
        """Allocate for these input shapes. The driver's context must be current."""
