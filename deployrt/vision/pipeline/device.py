"""The fused path: a frame goes up as uint8, and only its result comes back."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from deployrt.backends.base import DeviceSession
from deployrt.cuda.arrays import DeviceArray, as_device_array
from deployrt.cuda.driver import OutOfMemoryError
from deployrt.errors import BackendError, InputError
from deployrt.log import warn_once
from deployrt.media.frames import Frame
from deployrt.media.images import to_bgr
from deployrt.ops.image.cuda import INTERPOLATIONS
from deployrt.ops.image.yuv import Yuv
from deployrt.results.base import R
from deployrt.runtime.network import Network
from deployrt.vision.pipeline.base import Pipeline, Stages
from deployrt.vision.pipeline.filling import Filling, Placed
from deployrt.vision.pipeline.inputs import Inputs
from deployrt.vision.pipeline.lane import Lane, LaneKey
from deployrt.vision.pipeline.lane_stages import lane_stages
from deployrt.vision.pipeline.lanes import BATCHES_IN_FLIGHT, Lanes, lane_sizes
from deployrt.vision.pipeline.picture import Picture
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.pipeline.warming import warm_lanes

_Flight = tuple[Lane, Sequence[Picture], Hashable, float]  # The last is when it started.


def why_not_fused(spec: ModelSpec) -> str | None:
    inputs = Inputs(spec)
    if spec.preprocessing.plan is None:
        return "its preprocessing does not fit one kernel"
    if reason := spec.decoder.why_not_fused(spec.store.info):
        return reason
    if inputs.image.dtype not in ("float32", "float16") or any(
        one.dtype != "float32" for one in inputs.sizes
    ):
        return "the GPU kernels lack its tensor types"
    return None


class DevicePipeline(Pipeline[R]):
    def __init__(self, spec: ModelSpec, network: Network, session: DeviceSession) -> None:
        super().__init__(spec, network)
        assert spec.preprocessing.plan is not None
        self._plan = spec.preprocessing.plan
        self.resizes_on_host = self._plan.interpolation not in INTERPOLATIONS
        self._most_in_flight = BATCHES_IN_FLIGHT
        self.driver = session.driver
        self.description = f"{spec.decoder.fused_work} on the GPU, through {self.driver.name}"
        self.sizes = lane_sizes(network.min_batch, self.max_batch, step=2)
        self.lanes = Lanes(session, spec, set(self.sizes.values()))
        self.is_warm = False
        network.guard.own(self.lanes.close)
        self._prove()

    def _prove(self) -> None:
        """Compile the kernels and record the graph now, so that no frame waits for that."""
        blank = [self.blank()]
        try:
            for _ in range(2):
                self.run(blank, self.spec.settings)
        except InputError:
            sizes = self.network.request.shapes.get(self.inputs.image.name)
            if sizes is not None and sizes.is_fixed:
                raise  # No image could ever fit.

    def blank(self) -> Picture:
        return self.accept(np.full((480, 640, 3), 128, np.uint8))

    def warm_up(self, settings: Hashable, picture: Picture | None) -> None:
        if self.max_batch > 1:
            self.sizes = lane_sizes(self.network.min_batch, self.max_batch, step=4)
            warm_lanes(self, self.sizes.values(), settings, picture)

    def accept(self, image: Any) -> Picture:
        if not (isinstance(image, np.ndarray) or self.resizes_on_host):
            decoded = image.as_yuv() if isinstance(image, Frame) else image
            if isinstance(decoded, Yuv | DeviceArray):  # By a job, which has checked it.
                return self._picture(decoded)
        on_gpu = as_device_array(image)
        picture = self._picture(to_bgr(image) if on_gpu is None else _as_bgr(on_gpu))
        if self.resizes_on_host:
            picture = self._resized(picture)
        if on_gpu is not None:
            with self.network.guard:
                self.driver.wait_for_producer(on_gpu.pointer, on_gpu.stream)
        return picture

    def _resized(self, picture: Picture) -> Picture:
        if picture.pixels.shape[:2] == picture.geometry.resized:
            return picture
        if isinstance(picture.pixels, DeviceArray):
            raise InputError(
                f"This model's {self._plan.interpolation} resizing runs on the CPU. "
                "Copy the image to the host first."
            )
        return picture._replace(pixels=self._plan.resize(picture.pixels))

    def run(self, batch: Sequence[Picture], settings: Hashable) -> Sequence[R]:
        with self.network.guard, self.driver:
            return self._collect(*self._submit(batch, settings, borrow=True))

    def stream(self, frames: Iterable[Any], settings: Hashable) -> Iterator[R]:
        if self.max_batch == 1:
            yield from super().stream(frames, settings)
            return
        with closing(Filling(self, settings).batches(frames)) as batches:
            yield from self.run_many(batches, settings, borrow=False)

    def run_many(
        self, batches: Iterable[Sequence[Picture]], settings: Hashable, borrow: bool
    ) -> Iterator[R]:
        # No lock is held at a yield, so the consumer may use the model too.
        guard = self.network.guard
        flying: deque[_Flight] = deque()
        failure: Exception | None = None
        batches = iter(batches)
        retry: Sequence[Picture] | None = None
        try:
            while True:
                try:
                    batch, retry = retry or next(batches), None
                    due = bool(flying)
                    if batch:
                        with guard, self.driver:
                            if not self._launch(flying, batch, settings, borrow):
                                retry = batch
                            due = self._is_due(flying)
                except StopIteration:
                    break
                except Exception as error:  # The frames before it still get their results.
                    failure = error
                    break
                while due:
                    with guard, self.driver:
                        results = self._collect(*flying.popleft())
                        due = bool(flying) and self._is_due(flying)
                    yield from results
            while flying:
                with guard, self.driver:
                    results = self._collect(*flying.popleft())
                yield from results
            if failure is not None:
                raise failure
        finally:
            if flying and guard.usable:
                with guard, self.driver:
                    for lane, *_ in flying:
                        self.lanes.discard(lane)

    def _is_due(self, flying: deque[_Flight]) -> bool:
        return len(flying) >= self._most_in_flight or flying[0][0].stream.is_idle()

    def _launch(
        self, flying: deque[_Flight], batch: Sequence[Picture], settings: Hashable, borrow: bool
    ) -> bool:
        """False if there is no room until a batch in flight is collected."""
        try:
            flying.append(self._submit(batch, settings, borrow))
        except OutOfMemoryError:
            if not flying:
                raise
            self._most_in_flight = len(flying)
            warn_once(f"The GPU's memory is short: {len(flying)} at a time will be in flight.")
            return False
        return True

    @contextmanager
    def stages(self, batch: Sequence[Picture], settings: Hashable, repeat: int) -> Iterator[Stages]:
        with self.network.guard, self.driver:
            self.run(batch, settings)
            lane = self.lanes.reuse(self.lanes.idle[-1].key)  # The one that just ran.
            assert lane is not None
            try:
                with lane_stages(lane, batch, settings, self.spec.decoder.stage, repeat) as tasks:
                    yield tasks
            finally:
                self.lanes.give_back(lane)

    def _submit(self, batch: Sequence[Picture], settings: Hashable, borrow: bool) -> _Flight:
        try:
            return self._submit_once(batch, settings, borrow)
        except OutOfMemoryError:
            if not self.lanes.idle:
                raise
        self.lanes.free_idle()
        return self._submit_once(batch, settings, borrow)

    def _submit_once(self, batch: Sequence[Picture], settings: Hashable, borrow: bool) -> _Flight:
        start, pictures = time.perf_counter(), batch
        if type(batch) is Placed and batch.lane:
            lane, batch.lane, placed = batch.lane, None, True
        else:
            if self.resizes_on_host:  # The pipeline before this one may have accepted it.
                pictures = [self._resized(picture) for picture in batch]
            size, placed = self.sizes.get(len(batch)) or len(batch), False
            lane = self.lane_for(size, batch[0], settings)
        try:
            lane.submit(pictures, settings, borrow, placed)
        except BaseException as error:  # Half a run may have left its counters in any state.
            self.lanes.discard(lane)
            if placed and isinstance(error, OutOfMemoryError):  # Its pixels went with the lane.
                raise BackendError(error.reason, "Lower max_batch_size.") from error
            raise
        return lane, batch, settings, start

    def lane_for(self, size: int, picture: Picture, settings: Hashable) -> Lane:
        key = LaneKey(size, picture.geometry.canvas, self.spec.decoder.lane_key(settings))
        lane = self.lanes.reuse(key)
        if lane is None:
            self.network.check(self.inputs.shapes(key.batch, key.canvas))
            lane = self.lanes.create(key, settings)
        return lane

    def _collect(
        self, lane: Lane, batch: Sequence[Picture], settings: Hashable, start: float
    ) -> Sequence[R]:
        try:
            results = lane.decoding.collect(batch, settings)
        except BaseException:
            self.lanes.discard(lane)
            raise
        self.lanes.give_back(lane)
        if self.network_seconds is not None:
            self.network_seconds.append(time.perf_counter() - start)
        return results


def _as_bgr(image: DeviceArray) -> Any:
    """View grey, BGR or BGRA pixels as three channels."""
    shape, strides = (*image.shape, 1)[:3], (*image.strides, 0)[:3]
    if image.dtype != "uint8" or len(image.shape) not in (2, 3) or shape[2] not in (1, 3, 4):
        raise InputError(
            f"An image on the GPU must be uint8 [H, W, 3] in BGR order, or grey or BGRA, not "
            f"{image.dtype} {list(image.shape)}. For [3, H, W], pass a permuted view."
        )
    channel_stride = strides[2] if shape[2] > 1 else 0
    return image._replace(shape=(*shape[:2], 3), strides=(*strides[:2], channel_stride))
