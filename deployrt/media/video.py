"""Reading and writing video files."""

from __future__ import annotations

import math
import os
import tempfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import repeat
from pathlib import Path

import cv2
import numpy as np

from deployrt.errors import InputError
from deployrt.media.images import MAX_PIXELS
from deployrt.vision.prefetch import Frame, run_ahead

_DEFAULT_RATE = 25.0
# Some containers only estimate their length, so a small shortfall is not damage.
_WHOLE_ENOUGH = 0.9


class VideoReader:
    def __init__(self, path: Path) -> None:
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # We report its failures ourselves.
        self.path = path
        self._capture = cv2.VideoCapture()
        if os.path.isfile(path):
            with _name_for_opencv(path) as name, _quiet_opencv():
                self._capture.open(name, cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            raise InputError(f"{path} is unreadable, damaged, or not a video that FFmpeg knows")
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # Not the default in every release.
        width, height, count, rate = map(
            self._capture.get,
            (
                cv2.CAP_PROP_FRAME_WIDTH,
                cv2.CAP_PROP_FRAME_HEIGHT,
                cv2.CAP_PROP_FRAME_COUNT,
                cv2.CAP_PROP_FPS,
            ),
        )
        if width * height > MAX_PIXELS:
            self.close()
            raise InputError(f"{path} has frames of more than {MAX_PIXELS:,} pixels")
        self.length = int(count) if 0 < count < 2**31 else None
        self.rate = rate if 0 < rate < math.inf else _DEFAULT_RATE
        self.seconds: list[float] = []  # The time of each frame that has been decoded.

    def frames(self) -> Generator[Frame, None, None]:
        """Every frame, decoded ahead of its use; then an error if the video ends too soon."""
        with closing(run_ahead(repeat(self._read), threads=1)) as frames:
            while (frame := next(frames)) is not None:
                yield frame
        count = len(self.seconds)
        if not count:
            yield InputError(f"{self.path} holds no frame that can be decoded")
        elif max(count, max(self.seconds) * self.rate + 1) < _WHOLE_ENOUGH * (self.length or 0):
            yield InputError(
                f"{self.path} may be cut or damaged: only {count} of its {self.length} frames "
                "could be decoded"
            )

    def close(self) -> None:
        self._capture.release()

    def _read(self) -> np.ndarray | None:
        decoded, frame = self._capture.read()
        if not decoded:
            self._capture.release()  # So that the reads queued behind this one find the end too.
            return None
        self.seconds.append(self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
        return frame


class VideoWriter:
    """Writes MPEG-4, the one codec for .mp4 files that all of OpenCV's wheels can encode."""

    def __init__(self, path: Path, rate: float) -> None:
        self._path, self._rate = path, rate
        self._writer = cv2.VideoWriter()
        self._size = (0, 0)
        self._cleanup = ExitStack()

    def write(self, frame: np.ndarray) -> None:
        if not self._writer.isOpened():
            self._open(frame.shape[1], frame.shape[0])
        if frame.shape[1::-1] != self._size:
            frame = cv2.resize(frame, self._size)
        # OpenCV 4 returns None, and cannot tell.
        if self._writer.write(frame) is False:
            raise OSError(f"Cannot write {self._path}. Is the disk full?")

    def close(self) -> None:
        self._writer.release()
        self._cleanup.close()

    def _open(self, width: int, height: int) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._size = (width + width % 2, height + height % 2)  # The codec needs even sizes.
        name = self._cleanup.enter_context(_name_for_opencv(self._path))
        codec = cv2.VideoWriter.fourcc(*"mp4v")
        with _quiet_opencv():
            # Its clock has 16 bits, which a rate such as 119.88012 would overflow.
            rate = round(self._rate, 2 if self._rate < 600 else 0) or _DEFAULT_RATE
            self._writer.open(name, cv2.CAP_FFMPEG, codec, rate, self._size)
        if not self._writer.isOpened():
            raise OSError(
                f"Cannot write {self._path} as a {width} x {height} video. "
                "Choose another --output, or pass --no-save."
            )


@contextmanager
def _name_for_opencv(path: Path) -> Iterator[str]:
    """OpenCV crashes on a name that is not UTF-8, and takes a relative "a:b" for a protocol."""
    name = str(path.absolute())
    if not any("\ud800" <= letter <= "\udfff" for letter in name):
        yield name
        return
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, f"video{path.suffix}")
        link.symlink_to(name)
        yield str(link)


@contextmanager
def _quiet_opencv() -> Iterator[None]:
    log = getattr(cv2.utils, "logging", cv2)  # OpenCV 5 moved these functions.
    level = log.getLogLevel()
    log.setLogLevel(0)
    try:
        yield
    finally:
        log.setLogLevel(level)
