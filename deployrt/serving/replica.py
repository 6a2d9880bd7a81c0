"""One copy of a model on a thread of its own, and whether it still works."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from deployrt.errors import BackendError, InputError, OptionError
from deployrt.hub.sample import sample_photo
from deployrt.log import logger
from deployrt.media.images import to_bgr
from deployrt.results.base import Result
from deployrt.serving.threads import DaemonThread
from deployrt.vision.model import Model

# How old the last inference may be before a replica is tried again.
SOUND_SECONDS = 5.0
FAILING_SECONDS = 1.0


class Answer(NamedTuple):
    result: Result
    height: int
    width: int


@dataclass(eq=False)
class Job:
    """Cancelling ``answer`` withdraws it, until a replica has taken it."""

    data: bytes
    keywords: Mapping[str, float]
    answer: Future[Answer] = field(default_factory=Future)
    image: np.ndarray = field(init=False)

    def begin(self) -> bool:
        """Whether the answer is still wanted. From now on it cannot be cancelled."""
        try:
            return self.answer.set_running_or_notify_cancel()
        except RuntimeError:  # It has just timed out.
            return False

    def settle(self, outcome: Result | Exception) -> None:
        with suppress(InvalidStateError):  # It was cancelled, or has timed out.
            if isinstance(outcome, Exception):
                self.answer.set_exception(outcome)
            else:
                self.answer.set_result(Answer(outcome, *self.image.shape[:2]))


class Replica:
    """A request's failure may be its image's doing, so a sample photo decides what is healthy."""

    def __init__(
        self,
        model: Model[Any],
        timeout: float,
        on_batch: Callable[[int], None],
        on_idle: Callable[[], None],
    ) -> None:
        self.model = model
        self.busy = self.failing = False
        self._timeout, self._on_batch, self._on_idle = timeout, on_batch, on_idle
        self._thread = DaemonThread("deployrt-predict")
        self._batch: Sequence[Job] = ()
        self._deadline = math.inf
        self._seconds_per_image = 0.0
        self._tried = time.monotonic()

    @property
    def hung(self) -> bool:
        return time.monotonic() > self._deadline

    @property
    def sound(self) -> bool:
        return not (self.failing or self.hung)

    @property
    def probing(self) -> bool:
        return self.busy and not self._batch

    @property
    def due_for_probe(self) -> bool:
        return time.monotonic() - self._tried > (FAILING_SECONDS if self.failing else SOUND_SECONDS)

    def start(self, batch: Sequence[Job]) -> None:
        """Answer jobs that have the same keywords. With none, try the sample photo."""
        self.busy, self._batch = True, batch
        self._thread.submit(self._work)

    def time_out(self, waiting: Sequence[Job] = ()) -> None:
        """If a call hangs, fail its jobs and these. Nothing can interrupt the call itself."""
        batch = self._batch  # Read first: the deadline may be that of a later one.
        if self.hung:
            reason = f"The backend has given no answer for {self._timeout:g} seconds"
            cure = "Restart the server, or if it is only slow, raise --max-inference-seconds."
            for job in (*batch, *waiting):
                job.settle(BackendError(reason, cure))

    def _work(self) -> None:
        try:
            if self._batch:
                self._run(self._batch)
            else:
                self._probe()
        finally:
            self._batch, self.busy = (), False
            self._on_idle()

    def _run(self, batch: Sequence[Job]) -> None:
        try:
            results = self._predict([job.image for job in batch], batch[0].keywords)
        except Exception as error:
            if len(batch) > 1:  # Only the request at fault may fail.
                for job in batch:
                    if not job.answer.done():
                        self._run([job])
                return
            if not isinstance(error, InputError | OptionError):
                self._probe()
            batch[0].settle(error)
            return
        self._record(None)
        self._on_batch(len(batch))
        for job, result in zip(batch, results, strict=True):
            job.settle(result)

    def _probe(self) -> None:
        try:
            with suppress(InputError):  # Some models take only images of their own size.
                self._predict([_sample().copy()], {})
        except Exception as error:
            self._record(error)
        else:
            self._record(None)

    def _predict(self, images: list[np.ndarray], keywords: Mapping[str, Any]) -> list[Result]:
        start = time.monotonic()
        # A large batch on a slow machine is no hang.
        self._deadline = start + self._timeout + len(images) * self._seconds_per_image
        try:
            if self.model.has_own_predict:
                results = list(self.model.batch_predict(images, **keywords))
            else:
                results = [self.model.predict(image, **keywords) for image in images]
            if not self.hung:
                self._seconds_per_image = (time.monotonic() - start) / len(images)
            return results
        finally:
            self._deadline = math.inf

    def _record(self, error: Exception | None) -> None:
        if error is not None and not self.failing:
            logger.error("A model fails on the sample photo, so it is unhealthy: %s", error)
        elif error is None and self.failing:
            logger.warning("A model that was failing works again")
        self.failing, self._tried = error is not None, time.monotonic()


@functools.cache
def _sample() -> np.ndarray:
    return to_bgr(sample_photo())
