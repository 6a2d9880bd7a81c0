"""From encoded images to results: decoding within a memory budget, then batched prediction."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, Future
from typing import Any

from deployrt.errors import InputError
from deployrt.media.images import encoded_size, to_bgr
from deployrt.serving.limits import ServerLimits
from deployrt.serving.replica import Answer, Job, Replica
from deployrt.vision.model import Model


class PixelBudget:
    """Bounds the pixels of all the decoded images that wait or run."""

    def __init__(self, max_pixels: int) -> None:
        self._max_pixels = self._free_pixels = max_pixels
        self._changed = threading.Condition()
        self._first_in_line = threading.Lock()  # Small images must not starve a large one.

    def take(self, height: int, width: int, answer: Future[Any]) -> int:
        """Wait for room, and return the pixels taken: none if ``answer`` is cancelled first."""
        pixels = height * width
        if pixels > self._max_pixels:
            raise InputError(
                f"The image is {width}x{height}, above this server's limit of "
                f"{self._max_pixels:,} pixels. Send a smaller one."
            )
        with self._first_in_line, self._changed:
            if self._free_pixels < pixels:
                answer.add_done_callback(lambda _: self.release(0))  # It ends the wait.
                self._changed.wait_for(lambda: self._free_pixels >= pixels or answer.done())
            if answer.done():
                return 0
            self._free_pixels -= pixels
        return pixels

    def release(self, pixels: int) -> None:
        with self._changed:
            self._free_pixels += pixels
            self._changed.notify()


class Batcher:
    """Runs one model, a batch on each replica at a time.

    What arrives while they are busy forms the next batch, so nothing waits to fill one.
    """

    def __init__(
        self,
        models: Sequence[Model[Any]],
        decoders: Executor,
        budget: PixelBudget,
        limits: ServerLimits,
        on_batch: Callable[[int], None],
    ) -> None:
        timeout = limits.max_inference_seconds
        self.replicas = [Replica(model, timeout, on_batch, self._dispatch) for model in models]
        self._decoders, self._budget = decoders, budget
        self._max_batch = limits.max_batch
        self._waiting: list[Job] = []
        self._lock = threading.Lock()

    def submit(self, data: bytes, keywords: Mapping[str, float]) -> Future[Answer]:
        """Whoever waits for the answer calls ``watch`` from time to time."""
        job = Job(data, keywords)
        if all(replica.hung for replica in self.replicas):
            self.replicas[0].time_out([job])
        job.answer.add_done_callback(lambda _: self._forget(job))
        self._decoders.submit(self._decode, job)
        return job.answer

    def watch(self) -> None:
        """Fail the jobs that a hung replica holds, and those that no replica is left to take."""
        with self._lock:
            stranded = list(self._waiting) if all(one.hung for one in self.replicas) else []
        for replica in self.replicas:
            replica.time_out(stranded)

    def probe(self) -> None:
        """Try the idle replicas that have not run lately."""
        with self._lock:
            for replica in self.replicas:
                if not replica.busy and replica.due_for_probe:
                    replica.start(())

    def _decode(self, job: Job) -> None:
        data, pixels = job.data, 0
        if job.answer.done():
            return
        try:
            if pixels := self._budget.take(*encoded_size(data), job.answer):
                job.image = to_bgr(data)
        except Exception as error:
            job.settle(error)
        job.answer.add_done_callback(lambda _: self._budget.release(pixels))
        with self._lock:
            if not job.answer.done():
                self._waiting.append(job)
        self._dispatch()

    def _forget(self, job: Job) -> None:
        job.data = b""  # The decoders' queue may hold the job for a while yet.
        with self._lock:
            if job in self._waiting:
                self._waiting.remove(job)

    def _dispatch(self) -> None:
        with self._lock:
            any_sound = any(replica.sound for replica in self.replicas)
            for replica in self.replicas:
                if replica.busy or not self._waiting:
                    continue
                if any_sound and replica.failing:
                    if replica.due_for_probe:
                        replica.start(())
                elif batch := self._next_batch(replica.model):
                    replica.start(batch)

    def _next_batch(self, model: Model[Any]) -> list[Job]:
        """Take the oldest job, together with those that want the same keywords."""
        room = self._max_batch if model.has_own_predict else 1
        batch: list[Job] = []
        while self._waiting and not batch:
            alike = [job for job in self._waiting if job.keywords == self._waiting[0].keywords]
            taken = alike[:room]
            self._waiting = [job for job in self._waiting if job not in taken]
            batch = [job for job in taken if job.begin()]
        return batch
