"""Writing video that a browser plays: H.264 in an MP4 with its index at the front."""

from __future__ import annotations

import math
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from deployrt.cores import usable_cores
from deployrt.extras import require
from deployrt.media.video import MAX_CODEC_THREADS

MAX_VIDEO_SIDE = 16_384  # The encoder's limit.

_TICK = Fraction(1, 90_000)  # Divides milliseconds, and the frames of 25, 30, 60 and 29.97 Hz.
_BT601 = 6  # The matrix that OpenCV converts with. Unless told, players assume another for HD.
_FRAMES_WAITING = 4


class Converted(NamedTuple):
    pixels: np.ndarray
    frame: Any  # The same in the encoder's format.


def converted(pixels: np.ndarray) -> Converted:
    """The costly part of writing a frame, which any thread can do beforehand."""
    even = pixels
    if (odd_rows := pixels.shape[0] % 2) | (odd_columns := pixels.shape[1] % 2):
        even = cv2.copyMakeBorder(pixels, 0, odd_rows, 0, odd_columns, cv2.BORDER_REPLICATE)
    # OpenCV takes a quarter of FFmpeg's time, and leaves the colours of a video's frame unblurred.
    planes = cv2.cvtColor(even, cv2.COLOR_BGR2YUV_I420)
    # A copy holds the GIL, but is padded, and the encoder reads rows in blocks of up to 64 pixels.
    frames = require("av", None).VideoFrame
    wrap = frames.from_ndarray if even.shape[1] % 64 else frames.from_numpy_buffer
    return Converted(pixels, wrap(planes, "yuv420p"))


def _encoder_options(width: int) -> dict[str, str]:
    # Without B-frames each packet is shown in the order stored, so any timestamps keep their
    # length. x264 would then keep one frame ready for its lookahead, and lose a fifth of its speed.
    settings = "sync-lookahead=8"
    # Its AVX-512 lookahead takes 8 blocks of 16 pixels at a time. Where a row has fewer left, the
    # result depends on what the memory held before, and so differs from run to run.
    if math.ceil(width / 16) % 8:
        settings += ":cpu-independent=1"
    return {"preset": "veryfast", "bf": "0", "x264-params": settings}


class VideoWriter:
    """Every frame keeps its time. One of another size than the first is fitted into that.

    The encoder does much of its work on the thread that feeds it, so that thread does nothing
    else. An error of one frame is therefore raised with a later one, or by ``close``.
    """

    def __init__(self, path: Path, comment: str = "") -> None:
        self._av = require("av", None)
        self._container = self._av.open(
            f"file:{path.absolute()}", "w", "mp4", container_options={"movflags": "faststart"}
        )
        self._container.metadata["comment"] = comment
        self._stream: Any = None
        self._size = (0, 0)  # Of the first frame.
        self._last_tick = -1
        self._lengths: dict[int, int] = {}  # Of the frames that the encoder still holds.
        self._feeder = ThreadPoolExecutor(1, "deployrt-encode")
        self._waiting: deque[Future[None]] = deque()

    def write(self, picture: np.ndarray | Converted, seconds: float, duration: float) -> None:
        pixels, frame = picture if isinstance(picture, Converted) else converted(picture)
        if self._stream is None:
            self._start(pixels.shape[0], pixels.shape[1], duration)
        if pixels.shape[:2] != self._size:
            frame = converted(self._fitted(pixels)).frame
        self._last_tick = max(round(seconds / _TICK), self._last_tick + 1)
        frame.pts, frame.time_base = self._last_tick, _TICK
        self._lengths[frame.pts] = max(round(duration / _TICK), 1)
        self._waiting.append(self._feeder.submit(self._encode, frame))
        self._wait(_FRAMES_WAITING)

    def close(self) -> None:
        """Only now can the file be played."""
        try:
            self._wait(0)
            if self._stream is not None:
                self._encode(None)
        finally:
            self._feeder.shutdown(cancel_futures=True)
            self._container.close()

    def _start(self, height: int, width: int, duration: float) -> None:
        shrink = min(MAX_VIDEO_SIDE / max(height, width), 1)
        height, width = self._size = max(int(height * shrink), 1), max(int(width * shrink), 1)
        rate = Fraction(1 / min(max(duration, 0.001), 10)).limit_denominator(1001)
        self._stream = self._container.add_stream("libx264", rate, _encoder_options(width))
        codec = self._stream.codec_context
        codec.height, codec.width = height + height % 2, width + width % 2  # As yuv420p needs.
        codec.pix_fmt, codec.colorspace = "yuv420p", _BT601
        codec.time_base = self._stream.time_base = _TICK
        codec.thread_type, codec.thread_count = "AUTO", min(usable_cores(), MAX_CODEC_THREADS)

    def _fitted(self, pixels: np.ndarray) -> np.ndarray:
        height, width = self._size
        scale = min(height / pixels.shape[0], width / pixels.shape[1])
        down, across = (max(round(side * scale), 1) for side in pixels.shape[:2])
        top, left = (height - down) // 2, (width - across) // 2
        canvas = np.zeros((height, width, 3), np.uint8)
        canvas[top : top + down, left : left + across] = cv2.resize(pixels, (across, down))
        return canvas

    def _wait(self, left: int) -> None:
        while len(self._waiting) > left:
            self._waiting.popleft().result()

    def _encode(self, frame: Any) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._lengths.pop(packet.pts)
            self._container.mux(packet)
