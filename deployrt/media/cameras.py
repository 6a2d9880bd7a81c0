"""Live sources, each drained by a thread that keeps only its newest frame."""

from __future__ import annotations

import threading
import time
from collections.abc import Generator, Sequence
from contextlib import closing

from deployrt.errors import InputError
from deployrt.log import logger
from deployrt.media.addresses import Camera
from deployrt.media.feeds import FeedError, Shot, shots
from deployrt.media.items import Item, Live, failed_item
from deployrt.media.sampling import Sampling

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 4.0  # Seconds between tries to reconnect.
_POLL_SECONDS = 0.1  # For a stop, which cannot wake a waiting thread.
_FRAME_SECONDS = 0.04  # A copy shows a frame until the next. This is for its last.


def rounds(
    cameras: Sequence[Camera], sampling: Sampling, stop: threading.Event | None = None
) -> Generator[list[Item], None, None]:
    """The newest frame of each camera that has one, until ``stop`` is set or all have ended.

    A camera that cannot be opened gives a failed item. One that is lost later is tried for ever.
    """
    changed, closed = threading.Condition(), threading.Event()
    readers = [_Reader(camera, sampling, changed, closed) for camera in cameras]
    try:
        for reader in readers:
            reader.start()
        while not (stop and stop.is_set()):
            with changed:
                items = [item for reader in readers if (item := reader.take())]
                if not items:
                    if all(reader.has_ended for reader in readers):
                        return
                    changed.wait(_POLL_SECONDS)
                    continue
                changed.notify_all()
            yield items
    finally:
        closed.set()
        deadline = time.monotonic() + 1  # One that waits for a silent server ends by itself.
        for reader in filter(_Reader.is_alive, readers):
            reader.join(max(deadline - time.monotonic(), 0))


class _Reader(threading.Thread):
    def __init__(
        self,
        camera: Camera,
        sampling: Sampling,
        changed: threading.Condition,
        closed: threading.Event,
    ) -> None:
        super().__init__(name="deployrt-camera", daemon=True)
        self._camera, self._sampling = camera, sampling
        self._changed, self._closed = changed, closed
        self.has_ended = False
        self._newest: Item | None = None
        self._failure: Exception | None = None
        self._origin = 0.0  # When the first frame came.
        self._next_wanted = 0  # A frame's number.
        self._frames = self._dropped = self._reconnects = 0
        self._is_recording = self._is_lost = False

    def take(self) -> Item | None:
        """Under the lock."""
        item, self._newest = self._newest, None
        if item or not self._failure:
            return item
        failure, self._failure = self._failure, None
        if not isinstance(failure, FeedError):
            raise failure
        name = self._camera.name
        return failed_item(name, InputError(f"Cannot read {name}: {failure}"))

    def run(self) -> None:
        failure = None
        try:
            self._keep_connected()
        except Exception as error:
            failure = error
        with self._changed:
            self._failure, self.has_ended = failure, True
            self._changed.notify_all()

    def _keep_connected(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            try:
                return self._read()
            except FeedError as error:
                if not self._frames or self._is_recording:
                    raise
                if not (self._is_lost or self._closed.is_set()):
                    logger.warning("Lost %s: %s. Reconnecting.", self._camera.name, str(error))
                pause = min(2 * pause, _LONGEST_PAUSE) if self._is_lost else _FIRST_PAUSE
                self._is_lost = True
            if self._closed.wait(pause) or self._age() >= self._sampling.end:
                return

    def _read(self) -> None:
        sampling = self._sampling
        with closing(shots(self._camera)) as feed:
            for shot in feed:
                if not self._frames:
                    self._origin, self._is_recording = time.monotonic(), shot.seconds is not None
                    logger.info("Reading %s, %d x %d", self._camera.name, *shot.size[::-1])
                if self._is_lost:
                    self._is_lost, self._reconnects = False, self._reconnects + 1
                    logger.info("%s is back", self._camera.name)
                seconds = (shot.seconds or 0) if self._is_recording else self._age()
                if self._closed.is_set() or seconds >= sampling.end:
                    return
                self._frames += shot.skipped
                if seconds < sampling.start:
                    self._next_wanted = self._frames + 1
                elif self._frames >= self._next_wanted:
                    self._dropped += (self._frames - self._next_wanted) // sampling.stride
                    self._next_wanted = self._frames + sampling.stride
                    self._offer(shot, seconds)
                self._frames += 1
        if not self._frames:
            raise FeedError("it holds no frame that can be decoded")
        if seconds < sampling.start:
            raise FeedError(f"it ends before the time range, at {seconds:.2f} seconds")

    def _age(self) -> float:
        return time.monotonic() - self._origin

    def _offer(self, shot: Shot, seconds: float) -> None:
        with self._changed:
            while self._is_recording and self._newest and not self._closed.is_set():
                self._changed.wait(_POLL_SECONDS)
            self._dropped += self._newest is not None
            live = Live(time.time(), self._dropped, self._reconnects)
            name, number = self._camera.name, self._frames
            self._newest = Item(
                name, shot.load, number, seconds, _FRAME_SECONDS, size=shot.size, live=live
            )
            self._changed.notify_all()
