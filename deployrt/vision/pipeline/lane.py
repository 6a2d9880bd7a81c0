"""One batch's way through the GPU: upload, preprocessing, network and NMS."""

from __future__ import annotations

from collections.abc import Sequence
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
from deployrt.ops.nms.candidates import Rows
from deployrt.ops.nms.cuda import DeviceNms
from deployrt.ops.nms.settings import NmsSettings
from deployrt.ops.staging import Copier, Staging
from deployrt.vision.pipeline.base import Picture, box_mapping
from deployrt.vision.pipeline.inputs import Inputs
from deployrt.vision.pipeline.spec import ModelSpec


class LaneKey(NamedTuple):
    """What a lane's buffers and graph depend on. All else is uploaded with each batch."""

    batch: int
    canvas: Size
    nms: tuple[object, ...]


def _aligned(size: int) -> int:
    return -(-size // 256) * 256


class Lane:
    """Holds one batch at a time. The driver's context must be current for every call.

    The kernels' settings lie in front of the pixels, so a single upload brings both.
    """

    def __init__(
        self,
        session: DeviceSession,
        copier: Copier,
        spec: ModelSpec,
        key: LaneKey,
        nms: NmsSettings,
    ) -> None:
        self.key, self._head = key, spec.decoder
        inputs, plan, layout = Inputs(spec), spec.preprocessing.plan, spec.decoder.candidates
        assert plan is not None and layout is not None
        driver, cache = session.driver, spec.store.cache
        with ExitStack() as owned:
            binding = owned.enter_context(
                closing(session.bind(inputs.shapes(key.batch, key.canvas)))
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
            outputs = [
                (binding.pointers[name], binding.shapes[name]) for name in spec.decoder.outputs
            ]
            dtype = np.dtype(spec.head_dtypes[0])
            self.nms = DeviceNms(driver, cache, self.stream, layout, outputs, dtype, nms)
            owned.callback(self.nms.close)
            self._staging = owned.enter_context(closing(Staging(driver, self.stream, copier)))
            self._owned = owned.pop_all()
        self._tensors = [binding.pointers[inputs.image.name]]
        self._tensors += [binding.pointers.get(name, 0) for name in ("im_shape", "scale_factor")]
        self._settings_size = _aligned(self.preprocess.block_size + self.nms.block_size)
        self._packed: object = None  # What the settings in the staging buffer describe.
        self._offsets: list[int] = []
        self._upload_size = 0
        self._graph: Graph | None = None
        self._capturable, self._has_run = binding.capturable, False

    def submit(self, batch: Sequence[Picture], nms: NmsSettings, borrow: bool) -> None:
        """Queue a batch. Unless they are borrowed, its pixels are free to change on return."""
        self.upload(batch, nms, borrow)
        # TensorRT finishes setting itself up in its first run, which therefore cannot be recorded.
        if self._graph is None and self._capturable and self._has_run:
            self._record()
        if self._graph is None:
            self._enqueue()
        else:
            self._graph.launch()
        self._has_run = True

    def collect(self, count: int) -> list[Rows]:
        return self.nms.collect(count)

    def upload(self, batch: Sequence[Picture], nms: NmsSettings, borrow: bool) -> None:
        sources = [
            (size, pixels.shape if isinstance(pixels, np.ndarray) else (pixels[:3], borrow))
            for pixels, size, _ in batch
        ]
        if self._packed != (sources, nms):
            self._pack(batch, nms, borrow)
            self._packed = (sources, nms)
        placed = list(zip(self._offsets, (picture.pixels for picture in batch), strict=True))
        on_host = [(offset, pixels) for offset, pixels in placed if isinstance(pixels, np.ndarray)]
        self._staging.send(on_host, self._upload_size)
        if not borrow and len(on_host) < len(placed):
            for offset, pixels in placed:
                if isinstance(pixels, DeviceArray):
                    start, size = pixels.span()
                    self.stream.copy(self._staging.address + offset, start, size)
            self.stream.synchronize()

    def _pack(self, batch: Sequence[Picture], nms: NmsSettings, borrow: bool) -> None:
        self._offsets = []
        end = self._upload_size = self._settings_size
        for pixels, _, _ in batch:
            self._offsets.append(end)
            if isinstance(pixels, np.ndarray):
                self._upload_size = end + pixels.size
                end += _aligned(pixels.size)
            elif not borrow:
                end += _aligned(pixels.span()[1])
        if self._staging.reserve(end):
            self._drop_graph()
        address = self._staging.address
        frames = [
            _frame(picture, address + offset, borrow)
            for picture, offset in zip(batch, self._offsets, strict=True)
        ]
        mappings = [box_mapping(self._head, picture) for picture in batch]
        block = self.preprocess.pack(frames) + self.nms.pack(self._nms_address, nms, mappings)
        self._staging.host[: len(block)] = np.frombuffer(block, np.uint8)

    @property
    def _nms_address(self) -> int:
        return self._staging.address + self.preprocess.block_size

    def enqueue_preprocess(self) -> None:
        self.preprocess.enqueue(self._staging.address, *self._tensors)

    def enqueue_nms(self) -> None:
        self.nms.enqueue(self._nms_address)

    def _enqueue(self) -> None:
        self.enqueue_preprocess()
        self.binding.enqueue()
        self.enqueue_nms()

    def _record(self) -> None:
        try:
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
