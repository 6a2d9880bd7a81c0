"""From encoded images to results: decoding within a memory budget, then batched prediction."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from deployrt.errors import InputError
from deployrt.media.images import encoded_size, to_bgr
from deployrt.results.detection import DetectionResult

if TYPE_CHECKING:
    from deployrt.vision.detection.model import Detector

DECODER_THREADS = 4

Thresholds = tuple[float | None, float | None]  # Score and IoU. None is the model's own.


class Answer(NamedTuple):
    result: DetectionResult
    height: int
    width: int


class Decoder:
    """Decodes on a few threads, and only while the decoded images fit the budget."""

    def __init__(self, max_pixels: int) -> None:
        self.threads = ThreadPoolExecutor(DECODER_THREADS, "deployrt-decode")
        self._max_pixels = self._free_pixels = max_pixels
        self._freed = threading.Condition()
        self._first_in_line = threading.Lock()  # Small images must not starve a large one.

    def decode(self, data: bytes, answer: Future[Answer]) -> np.ndarray:
        """Wait for room and decode. The image counts against the budget until it is answered."""
        height, width = encoded_size(data)
        pixels = height * width
        if pixels > self._max_pixels:
            raise InputError(
                f"The image is {width}x{height}, above this server's limit of "
                f"{self._max_pixels:,} pixels. Send a smaller one."
            )
        with self._first_in_line, self._freed:
            self._freed.wait_for(lambda: self._free_pixels >= pixels)
            self._free_pixels -= pixels
        answer.add_done_callback(lambda _: self._release(pixels))
        return to_bgr(data)

    def _release(self, pixels: int) -> None:
        with self._freed:
            self._free_pixels += pixels
            self._freed.notify()


@dataclass(eq=False)
class _Job:
    image: np.ndarray
    thresholds: Thresholds
    answer: Future[Answer]


class Batcher:
    """Runs one model, a batch on each replica at a time.

    What arrives while they are busy forms the next batch, so nothing waits to fill one.
    """

    def __init__(
        self,
        replicas: Sequence[Detector],
        decoder: Decoder,
        max_batch: int,
        on_batch: Callable[[int], None],
    ) -> None:
        self._idle = list(replicas)
        self._decoder = decoder
        self._max_batch = max_batch
        self._on_batch = on_batch
        self._waiting: list[_Job] = []
        self._lock = threading.Lock()
        self._threads = ThreadPoolExecutor(len(replicas), "deployrt-predict")

    def submit(self, data: bytes, thresholds: Thresholds) -> Future[Answer]:
        answer: Future[Answer] = Future()
        self._decoder.threads.submit(self._decode, data, thresholds, answer)
        return answer

    def _decode(self, data: bytes, thresholds: Thresholds, answer: Future[Answer]) -> None:
        if not answer.set_running_or_notify_cancel():
            return
        try:
            job = _Job(self._decoder.decode(data, answer), thresholds, answer)
            with self._lock:
                self._threads.submit(self._run_next_batch)
                self._waiting.append(job)
        except Exception as error:
            answer.set_exception(error)

    def _run_next_batch(self) -> None:
        """Run the oldest job, together with those that want the same thresholds."""
        with self._lock:
            alike = [job for job in self._waiting if job.thresholds == self._waiting[0].thresholds]
            batch = alike[: self._max_batch]
            self._waiting = [job for job in self._waiting if job not in batch]
        if batch:
            model = self._idle.pop()  # There are as many replicas as threads.
            try:
                self._run(model, batch)
            finally:
                self._idle.append(model)

    def _run(self, model: Detector, batch: list[_Job]) -> None:
        try:
            results = model.batch_predict([job.image for job in batch], *batch[0].thresholds)
        except Exception as error:
            if len(batch) == 1:
                batch[0].answer.set_exception(error)
            else:  # Only the request at fault may fail.
                for job in batch:
                    self._run(model, [job])
            return
        self._on_batch(len(batch))
        for job, result in zip(batch, results, strict=True):
            job.answer.set_result(Answer(result, *job.image.shape[:2]))
