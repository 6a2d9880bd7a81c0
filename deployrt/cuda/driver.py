"""The few driver calls that deployrt needs. Failures raise ``BackendError``."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from deployrt.errors import BackendError

Grid = tuple[int, int, int]
NO_GPU_CURE = "It needs an NVIDIA GPU and its driver: check nvidia-smi and CUDA_VISIBLE_DEVICES."


class OutOfMemoryError(BackendError):
    """The GPU has no room. The call had no effect, and may be tried again."""


@dataclass(frozen=True)
class GpuInfo:
    index: int
    name: str
    capability: tuple[int, int]
    memory: int  # In bytes.
    driver_version: str  # The newest CUDA that the driver supports.


class DeviceMemory(NamedTuple):
    pointer: int
    close: Callable[[], None]


class PinnedMemory(NamedTuple):
    array: np.ndarray  # uint8. It must not be touched after ``close``.
    pointer: int  # At which kernels reach it.
    close: Callable[[], None]


class Graph(NamedTuple):
    launch: Callable[[], None]  # On the stream that recorded it.
    close: Callable[[], None]


class Stream(ABC):
    """Work is queued in order. Only ``synchronize`` waits. Host arrays must be contiguous."""

    handle: int

    @abstractmethod
    def upload(self, destination: int, source: np.ndarray) -> None: ...

    @abstractmethod
    def download(self, destination: np.ndarray, source: int) -> None: ...

    @abstractmethod
    def copy(self, destination: int, source: int, size: int) -> None: ...

    @abstractmethod
    def launch(self, kernel: Any, grid: Grid, block: Grid, pointers: Sequence[int]) -> None:
        """Kernels take only pointers. Their settings are in device memory, where a recorded
        graph sees every change."""

    @abstractmethod
    def capture(self, enqueue: Callable[[], None]) -> Graph | None:
        """Record, without running it, what ``enqueue`` queues. ``None`` if this driver cannot."""

    @abstractmethod
    def is_idle(self) -> bool: ...

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


class Driver(ABC):
    """One GPU. ``with driver:`` makes its primary context current in this thread, which every
    call on its memory and streams needs, and then restores the caller's."""

    name: str
    gpu: GpuInfo

    @abstractmethod
    def __enter__(self) -> None: ...

    @abstractmethod
    def __exit__(self, *exception: object) -> None: ...

    @abstractmethod
    def allocate(self, size: int) -> DeviceMemory: ...

    @abstractmethod
    def allocate_pinned(self, size: int) -> PinnedMemory: ...

    @abstractmethod
    def create_stream(self) -> Stream: ...

    @abstractmethod
    def free_memory(self) -> int: ...

    @abstractmethod
    def compile(self, source: str) -> bytes:
        """Machine code for this GPU, with no fused multiply-add so that it equals the CPU's."""

    @abstractmethod
    def load_kernels(self, binary: bytes, names: Sequence[str]) -> dict[str, Any]: ...

    @abstractmethod
    def wait_for_producer(self, pointer: int, stream: int) -> None:
        """Wait for another library's stream, and check that its pointer is on this GPU.
        Call it in the caller's own context, whichever GPU that is on."""


def driver_version_text(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"
