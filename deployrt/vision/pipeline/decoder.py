"""What makes a task of a network: the way from its outputs to results."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, Protocol, TypeVar

import numpy as np

from deployrt.backends.base import Binding
from deployrt.cuda.driver import Driver
from deployrt.formats.source import NetworkInfo
from deployrt.formats.store import ModelStore
from deployrt.results.base import R, Result
from deployrt.vision.pipeline.picture import Picture

if TYPE_CHECKING:
    from deployrt.vision.pipeline.spec import ModelSpec

S = TypeVar("S", bound=Hashable)
S_contra = TypeVar("S_contra", bound=Hashable, contravariant=True)
R_co = TypeVar("R_co", bound=Result, covariant=True)

# "call" is the model's own settings, "show" the default of commands that show results, "score"
# that of ``eval`` and "verify" that of ``verify``. "loose" is the last with the close calls kept.
Use = Literal["call", "show", "score", "verify", "loose"]


class DeviceDecoder(Protocol[S_contra, R_co]):
    """Decodes one lane's batches. The driver's context is current for every call."""

    block_size: int  # Of what ``pack`` returns.

    def pack(self, address: int, settings: S_contra, pictures: Sequence[Picture]) -> bytes:
        """What the kernels will find at ``address``. Asked again when sizes or settings change."""

    def enqueue(self, address: int) -> None:
        """Queue the work behind the network. It may be recorded once, and then replayed."""

    def collect(self, pictures: Sequence[Picture], settings: S_contra) -> Sequence[R_co]:
        """Wait for the results of the batch's first pictures."""

    def close(self) -> None: ...


class Decoder(ABC, Generic[S, R]):
    """A frozen dataclass that says how to read a network's outputs. ``S``, its settings, is
    another. Only ``decode`` has to be written."""

    outputs: tuple[str, ...]  # The network's outputs that it reads.

    stage: ClassVar[str] = "decode"  # Its key in JSON.
    title: ClassVar[str] = "decoding"  # Its name in a sentence.
    fused_work: ClassVar[str] = "preprocessing"  # What the fused path does on the GPU.

    @abstractmethod
    def decode(self, outputs: Sequence[np.ndarray], index: int, picture: Picture, settings: S) -> R:
        """The result for one image of a batch. By the time it is read, ``outputs`` hold another
        batch, and the picture's pixels may have changed already. An engine may give int32 where
        the graph says int64."""

    def keywords(self, settings: S) -> dict[str, float]:
        """What a call or a request may override, with its value."""
        return asdict(settings)  # type: ignore[call-overload]

    def settings_for(self, spec: ModelSpec, use: Use, given: Mapping[str, Any]) -> S:
        """The spec's settings for ``use``, with the ``given`` keywords, none of which is None."""
        spec.refuse_unknown(given)
        return replace(spec.settings, **given)

    def describe(self, settings: S) -> dict[str, Any]:
        """Plain values for ``inspect``. The first is the "method"."""
        return {"method": type(self).__name__, **self.keywords(settings)}

    def why_not_fused(self, info: NetworkInfo) -> str | None:
        return None

    def lane_key(self, settings: S) -> Hashable:
        """The settings that ``on_device`` builds in, and that cannot change afterwards."""
        return None

    def on_device(
        self, driver: Driver, store: ModelStore, binding: Binding, settings: S
    ) -> DeviceDecoder[S, R]:
        return _Downloading(self, driver, binding)

    def dtypes(self, info: NetworkInfo) -> list[str]:
        by_name = {one.name: one.dtype for one in info.outputs}
        return [by_name[name] for name in self.outputs]


class _Downloading(Generic[S, R]):
    """Brings the outputs to pinned memory, and decodes them on the CPU."""

    block_size = 0

    def __init__(self, decoder: Decoder[S, R], driver: Driver, binding: Binding) -> None:
        self._decoder, self._stream = decoder, binding.stream
        self._sources = [binding.pointers[name] for name in decoder.outputs]
        self._outputs = []
        with ExitStack() as owned:
            for name in decoder.outputs:
                shape, dtype = binding.shapes[name], binding.dtypes[name]
                size = math.prod(shape) * np.dtype(dtype).itemsize
                pinned = owned.enter_context(closing(driver.allocate_pinned(size)))
                self._outputs.append(pinned.array[:size].view(dtype).reshape(shape))
            self._owned = owned.pop_all()

    def pack(self, address: int, settings: S, pictures: Sequence[Picture]) -> bytes:
        return b""

    def enqueue(self, address: int) -> None:
        for output, source in zip(self._outputs, self._sources, strict=True):
            self._stream.download(output, source)

    def collect(self, pictures: Sequence[Picture], settings: S) -> list[R]:
        self._stream.synchronize()
        return [
            self._decoder.decode(self._outputs, index, picture, settings)
            for index, picture in enumerate(pictures)
        ]

    def close(self) -> None:
        self._owned.close()
