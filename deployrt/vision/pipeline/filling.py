"""Making batches of a stream's frames, for as long as its source has them ready."""

from __future__ import annotations

from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from deployrt.cuda.driver import OutOfMemoryError
from deployrt.vision.pipeline.lane import Lane
from deployrt.vision.pipeline.lanes import BATCHES_IN_FLIGHT
from deployrt.vision.pipeline.picture import Picture
from deployrt.vision.pipeline.warming import MOST_ROOM, roomy_lane, warm_lanes

if TYPE_CHECKING:
    from deployrt.vision.pipeline.device import DevicePipeline

# Nothing tells whether a source will block, so it is judged by its last frames. A camera hands
# over the few that it has buffered at once.
_PROMPT_SECONDS = 0.0005
_PROMPT_IN_A_ROW = 6


class Placed(list[Picture]):
    """A batch whose pixels lie in a lane already. Whoever submits it takes the lane."""

    lane: Lane | None = None


class Filling:
    """Copies each frame straight into a lane, before the source can reuse its buffer."""

    def __init__(self, pipeline: DevicePipeline[Any], settings: Hashable) -> None:
        self._pipeline, self._settings = pipeline, settings
        self._open = Placed()
        self._room = 0  # For each picture, in bytes.
        self._has_memory = True

    def batches(self, frames: Iterable[Any]) -> Generator[Sequence[Picture], None, None]:
        try:
            try:
                for picture, may_wait in self._judged(frames):
                    yield from self._add(picture, may_wait)
            except Exception:  # The frames before it still get their results.
                yield from self._finish()
                raise
            yield from self._finish()
        finally:
            pipeline, lane = self._pipeline, self._open.lane
            if lane is not None and pipeline.network.guard.usable:
                with pipeline.network.guard:
                    pipeline.lanes.give_back(lane)

    def _judged(self, frames: Iterable[Any]) -> Iterator[tuple[Picture, bool]]:
        """Each frame, and whether it may wait for the next."""
        prompt, canvas, asked = 0, None, perf_counter()
        for frame in frames:
            picture = self._pipeline.accept(frame)
            pixels = picture.pixels
            fits = isinstance(pixels, np.ndarray) and pixels.size <= MOST_ROOM
            is_alike, canvas = picture.geometry.canvas == canvas, picture.geometry.canvas
            in_time = perf_counter() - asked < _PROMPT_SECONDS
            prompt = prompt + 1 if fits and is_alike and in_time else 0
            yield picture, prompt >= _PROMPT_IN_A_ROW and self._has_memory
            asked = perf_counter()

    def _add(self, picture: Picture, may_wait: bool) -> Iterator[Sequence[Picture]]:
        pipeline = self._pipeline
        if not (may_wait and self._place(picture)):
            must_warm = may_wait and not pipeline.is_warm
            if (self._open or must_warm) and isinstance(picture.pixels, np.ndarray):
                # Results go out before it is taken in, and their reader may draw on its buffer.
                picture = picture._replace(pixels=picture.pixels.copy())
            yield from self._finish()
            if must_warm:
                yield from [()] * BATCHES_IN_FLIGHT  # Frees every turn.
                sizes = pipeline.sizes[1], pipeline.max_batch
                warm_lanes(pipeline, sizes, self._settings, picture)
            if not (may_wait and self._begin(picture) and self._place(picture)):
                yield [picture]
        if len(self._open) == pipeline.max_batch:
            yield from self._finish()

    def _begin(self, picture: Picture) -> bool:
        pipeline = self._pipeline
        self._room = max(self._room, picture.pixels.size)
        taken = roomy_lane(pipeline, pipeline.max_batch, picture, self._settings, self._room)
        try:
            with pipeline.network.guard, pipeline.driver, taken as lane:
                self._open.lane = lane
        except OutOfMemoryError:
            self._has_memory = False
        return self._has_memory

    def _place(self, picture: Picture) -> bool:
        if self._open.lane is None:
            return False
        with self._pipeline.network.guard:
            if not self._open.lane.place(picture.pixels):
                return False
        self._open.append(picture)
        return True

    def _finish(self) -> Iterator[Sequence[Picture]]:
        if self._open:
            yield self._open
            self._open = Placed()
