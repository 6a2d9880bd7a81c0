"""Feeding a model while the next images are being decoded."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from deployrt.cores import usable_cores
from deployrt.errors import InputError
from deployrt.media.images import to_bgr
from deployrt.results.detection import DetectionResult

if TYPE_CHECKING:
    from deployrt.vision.detection.model import Detector

T = TypeVar("T")
Frame = np.ndarray | InputError
Detected = tuple[np.ndarray, DetectionResult]


def run_ahead(jobs: Iterable[Callable[[], T]], threads: int) -> Generator[T, None, None]:
    """Each job's result, in order, from threads that stay a few jobs ahead of the caller."""
    started: deque[Future[T]] = deque()
    pool = ThreadPoolExecutor(threads, "deployrt-decode")
    try:
        for job in jobs:
            started.append(pool.submit(job))
            if len(started) > threads + 1:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_images(paths: Iterable[str | os.PathLike[str]]) -> Generator[Frame, None, None]:
    """Each file's pixels, or the reason why it has none."""

    def reader(path: str | os.PathLike[str]) -> Callable[[], Frame]:
        return lambda: _or_error(lambda: to_bgr(path))

    return run_ahead(map(reader, paths), threads=min(4, usable_cores()))


def detect_each(
    model: Detector,
    frames: Iterable[Frame],
    conf_threshold: float | None = None,
    nms_iou_threshold: float | None = None,
) -> Iterator[Detected | InputError]:
    """Each frame with its detections, in order. A bad frame costs only its own result."""
    remaining = iter(frames)
    waiting: deque[Frame] = deque()

    def good_frames() -> Iterator[np.ndarray]:
        for frame in remaining:
            waiting.append(frame)
            if not isinstance(frame, InputError):
                yield frame

    def detect_alone(frame: Frame) -> Detected | InputError:
        if isinstance(frame, InputError):
            return frame
        return _or_error(lambda: (frame, model.predict(frame, conf_threshold, nms_iou_threshold)))

    finished = False
    while not finished:
        try:
            for result in model.stream(good_frames(), conf_threshold, nms_iou_threshold):
                while isinstance(frame := waiting.popleft(), InputError):
                    yield frame
                yield frame, result
            finished = True
        except InputError:
            # The model refused one of the frames in flight, and only single calls can tell which.
            if not waiting:
                raise
        while waiting:
            yield detect_alone(waiting.popleft())


def _or_error(action: Callable[[], T]) -> T | InputError:
    try:
        return action()
    except InputError as error:
        return error
