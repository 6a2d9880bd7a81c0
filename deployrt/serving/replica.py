"""One copy of a model as the runner sees it, and whether it still works."""

from __future__ import annotations

import functools
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from deployrt.errors import InputError, OptionError
from deployrt.hub.sample import sample_photo
from deployrt.log import logger
from deployrt.media.images import to_bgr
from deployrt.serving.calling import Batches, Caller
from deployrt.serving.limits import ServerLimits
from deployrt.vision.pipeline.picture import Picture
from deployrt.vision.workers import Workers

# How old the last inference may be before a replica is tried again.
SOUND_SECONDS = 5.0
FAILING_SECONDS = 1.0


class Replica:
    """A request's failure may be its image's doing, so a sample photo decides what is healthy."""

    def __init__(
        self,
        caller: Caller,
        limits: ServerLimits,
        on_batch: Callable[[int], None],
        on_change: Callable[[], None],
    ) -> None:
        self.model, self.accept = caller.model, caller.accept
        self.probing = self.failing = False
        self._caller, self._limits = caller, limits
        self._on_batch, self._on_change = on_batch, on_change
        self._prober = Workers(1, "deployrt-probe")
        self._deadline = self._probe_deadline = math.inf
        self._seconds_per_image = 0.0
        self._began = self._tried = time.monotonic()

    @property
    def max_batch(self) -> int:
        return self._limits.max_batch if self.model.has_own_predict else 1

    @property
    def hung(self) -> bool:
        return time.monotonic() > min(self._deadline, self._probe_deadline)

    @property
    def sound(self) -> bool:
        return not (self.failing or self.hung)

    def run_many(self, batches: Batches, settings: Any, borrow: bool) -> Iterator[Any]:
        """``settings`` are a request's keywords. A lone image's error is given as its result,
        since the runner would blame the image for a lack of memory."""
        sizes: deque[int] = deque()  # Of the batches that are owed results.
        given_out = 0  # Of the first of them.
        try:
            for result in self._caller.results(self._noting(batches, sizes), settings):
                if not given_out:
                    self._record(None)
                    self._on_batch(sizes[0])
                given_out += 1
                if given_out == sizes[0]:
                    given_out = 0
                    self._finish(sizes)
                yield result
        except Exception as error:
            if sum(sizes) - given_out != 1:
                raise
            self._deadline = math.inf
            if not isinstance(error, InputError | OptionError):
                self._try_sample()
            yield error
        finally:
            self._deadline = math.inf

    def probe(self) -> None:
        """Start on the sample photo, if the replica is idle and has not run lately."""
        due = time.monotonic() - self._tried > (FAILING_SECONDS if self.failing else SOUND_SECONDS)
        if due and not self.probing and self._deadline == self._probe_deadline == math.inf:
            self.probing = True
            self._prober.put(Replica._probe, self)

    def _noting(self, batches: Batches, sizes: deque[int]) -> Iterable[Sequence[Picture]]:
        for batch in batches:
            if batch:
                sizes.append(len(batch))
                if len(sizes) == 1:
                    self._begin(len(batch))
            yield batch

    def _begin(self, images: int) -> None:
        self._began = time.monotonic()
        self._deadline = self._began + self._seconds_for(images)

    def _finish(self, sizes: deque[int]) -> None:
        images, now = sizes.popleft(), time.monotonic()
        if now <= self._deadline:
            self._seconds_per_image = (now - self._began) / images
        if sizes:
            self._begin(sizes[0])
        else:
            self._deadline = math.inf

    def _seconds_for(self, images: int) -> float:
        # A large batch on a slow machine is no hang.
        return self._limits.max_inference_seconds + images * self._seconds_per_image

    def _probe(self) -> None:
        try:
            self._try_sample()
        finally:
            self.probing = False
            self._on_change()

    def _try_sample(self) -> None:
        self._probe_deadline = time.monotonic() + self._seconds_for(1)
        try:
            with suppress(InputError):  # Some models take only images of their own size.
                list(self._caller.results([[self.accept(_sample().copy())]], ()))
        except Exception as error:
            self._record(error)
        else:
            self._record(None)
        finally:
            self._probe_deadline = math.inf

    def _record(self, error: Exception | None) -> None:
        if error is not None and not self.failing:
            logger.error("A model fails on the sample photo, so it is unhealthy: %s", error)
        elif error is None and self.failing:
            logger.warning("A model that was failing works again")
        self.failing, self._tried = error is not None, time.monotonic()


@functools.cache
def _sample() -> np.ndarray:
    return to_bgr(sample_photo())
