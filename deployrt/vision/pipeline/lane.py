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
from deployrt.ops.image.cuda import DevicePreprocess
from deployrt.ops.image.plan import Size
from deployrt.ops.image.yuv import DeviceYuv, Yuv
from deployrt.ops.staging import Copier, Staging
from deployrt.vision.pipeline.inputs import Inputs
from deployrt.vision.pipeline.picture import Picture
from deployrt.vision.pipeline.placing import aligned, arrange, frame_at, host_parts, layout_of
from deployrt.vision.pipeline.spec import ModelSpec


class LaneKey(NamedTuple):
    """What a lane's buffers and graph depend on. All else is uploaded with each batch."""

    batch: int
    canvas: Size
    decoding: Hashable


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
            self._yuv = owned.enter_context(
                closing(DeviceYuv(driver, cache, self.stream, key.batch))
            )
            self._staging = owned.enter_context(closing(Staging(driver, self.stream, copier)))
            self._owned = owned.pop_all()
        self._tensors = [binding.pointers[inputs.image.name]]
        self._tensors += [binding.pointers.get(name, 0) for name in ("im_shape", "scale_factor")]
        self._yuv_offset = aligned(self.preprocess.block_size + self.decoding.block_size, 16)
        self._settings_size = aligned(self._yuv_offset + self._yuv.block_size)
        self._packed: object = None  # What the settings in the staging buffer describe.
        self._offsets: list[int] = []
        self._upload_size = self._placed_end = 0
        self._graph: Graph | None = None
        self._capturable, self._has_run, self._has_yuv = True, False, False

    def make_room(self, each: int) -> None:
        """Set ``each`` bytes aside for every picture, and let ``place`` start at the first."""
        self._reserve(self._settings_size + self.key.batch * aligned(each))
        self._placed_end = self._settings_size

    def place(self, pixels: np.ndarray) -> bool:
        """Copy the next picture of a batch in, if there is room. It needs no context."""
        if self._placed_end + aligned(pixels.size) > len(self._staging.host):
            return False
        self._staging.write(self._placed_end, pixels)
        self._placed_end += aligned(pixels.size)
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
        sources = [(size, layout_of(pixels, borrow)) for pixels, size, _ in batch]
        if self._packed != (sources, settings):
            self._pack(batch, settings, borrow)
            self._packed = (sources, settings)
        placed = list(zip(self._offsets, (picture.pixels for picture in batch), strict=True))
        self._staging.send(host_parts(placed), self._upload_size)
        if self._has_yuv:
            self._yuv.enqueue(self._staging.address + self._yuv_offset)
        if not borrow and (on_gpu := [one for one in placed if isinstance(one[1], DeviceArray)]):
            for offset, pixels in on_gpu:
                self.stream.copy(self._staging.address + offset, *pixels.span())
            self.stream.synchronize()

    def _pack(self, batch: Sequence[Picture], settings: Hashable, borrow: bool) -> None:
        self._offsets, self._upload_size, end = arrange(batch, self._settings_size, borrow)
        self._reserve(end)
        addresses = [self._staging.address + offset for offset in self._offsets]
        yuv = {
            i: (one.pixels, addresses[i]) for i, one in enumerate(batch) if type(one.pixels) is Yuv
        }
        self._has_yuv = bool(yuv)
        if yuv:
            block, converted = self._yuv.pack(list(yuv.values()))
            self._staging.host.data[self._yuv_offset : self._yuv_offset + len(block)] = block
            for index, address in zip(yuv, converted, strict=True):
                addresses[index] = address
        frames = [frame_at(*pair, borrow) for pair in zip(batch, addresses, strict=True)]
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
