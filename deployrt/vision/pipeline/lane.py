"""One batch's way through the GPU: upload, preprocessing, network and decoding."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple

import numpy as np

from deployrt.backends.base import DeviceSession
from deployrt.cuda.arrays import DeviceArray
from deployrt.cuda.driver import Graph
from deployrt.errors import BackendError
from deployrt.log import warn_once
from deployrt.ops.image.cuda import DevicePreprocess, Frame
from deployrt.ops.image.plan import Size
from deployrt.ops.staging import Copier, Staging
from deployrt.vision.pipeline.inputs import Inputs
from deployrt.vision.pipeline.picture import Picture
from deployrt.vision.pipeline.spec import ModelSpec


class LaneKey(NamedTuple):
    """What a lane's buffers and graph depend on. All else is uploaded with each batch."""

    batch: int
    canvas: Size
    decoding: Hashable


def _aligned(size: int) -> int:
    return -(-size // 256) * 256


class Lane:
    """Holds one batch at a time. The driver's context must be current for every call.

    The kernels' settings lie in front of the pixels, so a single upload brings both. In a batch
    that is smaller than the lane, the places left over read the last picture again.
    """

    def __init__(
        self,
        session: DeviceSession,
        copier: Copier,
        spec: ModelSpec,
        key: LaneKey,
        settings: Hashable,
        turn: int,
    ) -> None:
        self.key, self.turn = key, turn
        inputs, plan = Inputs(spec), spec.preprocessing.plan
        assert plan is not None
        driver, cache = session.driver, spec.store.cache
        with ExitStack() as owned:
            binding = owned.enter_context(
                closing(session.bind(inputs.shapes(key.batch, key.canvas), turn))
            )
            self.binding, self.stream = binding, binding.stream
            self.preprocess = DevicePreprocess(
                driver,
                cache,
                self.stream,
                plan,
                key.batch,
                key.canvas,
                np.dtype(inputs.image.dtype),
            )
            self.decoding = spec.decoder.on_device(driver, spec.store, binding, settings)
            owned.callback(self.decoding.close)
            self._staging = owned.enter_context(closing(Staging(driver, self.stream, copier)))
            self._owned = owned.pop_all()
        self._tensors = [binding.pointers[inputs.image.name]]
        self._tensors += [binding.pointers.get(name, 0) for name in ("im_shape", "scale_factor")]
        self._settings_size = _aligned(self.preprocess.block_size + self.decoding.block_size)
        self._packed: object = None  # What the settings in the staging buffer describe.
        self._offsets: list[int] = []
        self._upload_size = self._placed_end = 0
        self._graph: Graph | None = None
        self._capturable, self._has_run = True, False

    def make_room(self, each: int) -> None:
        """Set ``each`` bytes aside for every picture, and let ``place`` start at the first."""
        self._reserve(self._settings_size + self.key.batch * _aligned(each))
        self._placed_end = self._settings_size

    def place(self, pixels: np.ndarray) -> bool:
        """Copy the next picture of a batch in, if there is room. It needs no context."""
        if self._placed_end + _aligned(pixels.size) > len(self._staging.host):
            return False
        self._staging.write(self._placed_end, pixels)
        self._placed_end += _aligned(pixels.size)
        return True

    def submit(
        self, batch: Sequence[Picture], settings: Hashable, borrow: bool, placed: bool = False
    ) -> None:
        """Queue a batch. Unless they are borrowed, its pixels are free to change on return."""
        if placed:
            self._pack(batch, settings, borrow)
            self._packed = None
            self._staging.send((), self._upload_size)
        else:
            self.upload(batch, settings, borrow)
        if self._graph is None:
            self._record()
        if self._graph is None:
            self._enqueue()
        else:
            self._graph.launch()
        self._has_run = True

    def prepare(self, batch: Sequence[Picture], settings: Hashable) -> None:
        """Do now what would slow the first two batches."""
        if self._graph is None:
            self.submit(batch, settings, borrow=True)
            self.stream.synchronize()
        if self._graph is None:
            self._record()

    def upload(self, batch: Sequence[Picture], settings: Hashable, borrow: bool) -> None:
        sources = [
            (size, pixels.shape if isinstance(pixels, np.ndarray) else (pixels[:3], borrow))
            for pixels, size, _ in batch
        ]
        if self._packed != (sources, settings):
            self._pack(batch, settings, borrow)
            self._packed = (sources, settings)
        placed = list(zip(self._offsets, (picture.pixels for picture in batch), strict=True))
        on_host = [(offset, pixels) for offset, pixels in placed if isinstance(pixels, np.ndarray)]
        self._staging.send(on_host, self._upload_size)
        if not borrow and len(on_host) < len(placed):
            for offset, pixels in placed:
                if isinstance(pixels, DeviceArray):
                    start, size = pixels.span()
                    self.stream.copy(self._staging.address + offset, start, size)
            self.stream.synchronize()

    def _pack(self, batch: Sequence[Picture], settings: Hashable, borrow: bool) -> None:
        self._offsets = []
        end = self._upload_size = self._settings_size
        for pixels, _, _ in batch:
            self._offsets.append(end)
            if isinstance(pixels, np.ndarray):
                self._upload_size = end + pixels.size
                end += _aligned(pixels.size)
            elif not borrow:
                end += _aligned(pixels.span()[1])
        self._reserve(end)
        address = self._staging.address
        frames = [
            _frame(picture, address + offset, borrow)
            for picture, offset in zip(batch, self._offsets, strict=True)
        ]
        if spare := self.key.batch - len(batch):
            frames, batch = frames + frames[-1:] * spare, [*batch, *[batch[-1]] * spare]
        block = self.preprocess.pack(frames)
        block += self.decoding.pack(self._decoding_address, settings, batch)
        self._staging.host.data[: len(block)] = block  # NumPy would let go of the GIL.

    def _reserve(self, size: int) -> None:
        if self._staging.reserve(size):
            self._packed = None
            self._drop_graph()

    @property
    def _decoding_address(self) -> int:
        return self._staging.address + self.preprocess.block_size

    def enqueue_preprocess(self) -> None:
        self.preprocess.enqueue(self._staging.address, *self._tensors)

    def enqueue_decoding(self) -> None:
        self.decoding.enqueue(self._decoding_address)

    def _enqueue(self) -> None:
        self.enqueue_preprocess()
        self.binding.enqueue()
        self.enqueue_decoding()

    def _record(self) -> None:
        # TensorRT finishes setting itself up in its first run, which therefore cannot be recorded.
        if not (self._capturable and self._has_run):
            return
        try:
            if self.binding.capturable:
                self._graph = self.stream.capture(self._enqueue)
        except BackendError as error:
            warn_once(f"The network cannot be recorded as a CUDA graph, which costs speed: {error}")
        self._capturable = self._graph is not None

    def _drop_graph(self) -> None:
        if self._graph is not None:
            self._graph.close()
            self._graph = None

    def close(self) -> None:
        with suppress(BackendError):  # Whoever was waiting for the result has been told.
            self.stream.synchronize()
        self._drop_graph()
        self._owned.close()


def _frame(picture: Picture, staged_at: int, borrow: bool) -> Frame:
    pixels = picture.pixels
    size = pixels.shape[0], pixels.shape[1]
    if isinstance(pixels, np.ndarray):
        return Frame(staged_at, size, (3 * size[1], 3, 1), picture.geometry)
    pointer = pixels.pointer if borrow else staged_at + pixels.pointer - pixels.span()[0]
    return Frame(pointer, size, pixels.strides, picture.geometry)
