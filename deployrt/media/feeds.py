"""One connection to a camera: a network stream through PyAV, or a webcam through OpenCV."""

from __future__ import annotations

import errno
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np

from deployrt.extras import require
from deployrt.media.addresses import Camera
from deployrt.media.arrays import MAX_PIXELS
from deployrt.media.backlog import recent_packets
from deployrt.media.frames import Frame
from deployrt.media.pyav import open_input

OPEN_SECONDS, SILENT_SECONDS = 10.0, 5.0

_OPTIONS = {
    "analyzeduration": "100000",  # Microseconds. By default five seconds may pass before a frame.
    "protocol_whitelist": "http,https,httpproxy,tcp,tls,crypto,rtp",  # So no local file.
}
# For RTSP alone, since PyAV warns of an option that is not used. UDP loses parts of frames.
_RTSP_OPTIONS = {"rtsp_transport": "tcp", "allowed_media_types": "video"}
_SLACK_SECONDS = 1.0
_opening = threading.Lock()


class Shot(NamedTuple):
    load: Callable[[], np.ndarray]
    size: tuple[int, int]
    seconds: float | None = None  # Only a recording's, which can wait for its reader.
    skipped: int = 0  # Frames just before it that came too fast to be decoded.


class FeedError(Exception):
    """Its text is only the reason, and never holds the address."""


def shots(camera: Camera) -> Generator[Shot, None, None]:
    """Only a recording comes to an end. A live feed raises ``FeedError`` when it stops."""
    if isinstance(camera.address, int):
        yield from _webcam(camera.address)
        return
    av = require("av", None)
    options = _OPTIONS | (_RTSP_OPTIONS if camera.address.startswith("rtsp") else {})
    try:
        with open_input(
            camera.address, container_options=options, timeout=(OPEN_SECONDS, SILENT_SECONDS)
        ) as container:
            yield from _stream(container)
        return
    except av.ExitError:
        reason = "it does not answer"
    except av.HTTPUnauthorizedError:
        reason = "the user name or password is missing or wrong (401)"
    except av.FFmpegError as error:  # Its own text quotes the address, so it must not be chained.
        reason = error.strerror
        if error.errno == errno.EIO and camera.address.startswith("http"):
            reason += ". If it is a video file, download it: its server may not let FFmpeg seek"
    raise FeedError(reason)


def _webcam(index: int) -> Iterator[Shot]:
    capture = _opened_quietly(index)
    try:
        if not capture.isOpened():
            raise FeedError("there is no such device, or it is in use or forbidden")
        while (pixels := capture.read()[1]) is not None:
            yield Shot(partial(np.asarray, pixels), (pixels.shape[0], pixels.shape[1]))
        raise FeedError("it gives no frame")
    finally:
        capture.release()


def _opened_quietly(index: int) -> cv2.VideoCapture:
    """OpenCV would print a line for each driver at each try."""
    log: Any = getattr(cv2.utils, "logging", cv2)  # Older ones have its functions at the top.
    with _opening:
        level = log.getLogLevel()
        log.setLogLevel(0)
        try:
            return cv2.VideoCapture(index)
        finally:
            log.setLogLevel(level)


def _stream(container: Any) -> Iterator[Shot]:
    stream = container.streams.best("video") if container.streams.video else None
    if stream is None or stream.codec_context is None:
        raise FeedError("it holds no video that FFmpeg can decode")
    stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
    length = (container.duration or 0) / 1e6
    is_playlist = container.format.name == "hls"
    is_recording = length > 0 or ((container.size or 0) > 0 and not is_playlist)
    step = float(1 / (stream.guessed_rate or 25))
    opened, origin, seconds = time.monotonic(), None, -step
    packets = _packets(container, stream)
    wanted = (
        ((one, 0) for one in packets) if is_recording or is_playlist else recent_packets(packets)
    )
    with closing(wanted):  # Before the container is.
        for frame, skipped in _frames(wanted, is_recording):
            origin = frame.time if origin is None else origin
            seconds = seconds + step if frame.time is None else max(frame.time - origin, seconds)
            if is_playlist and not is_recording:  # Its frames come a segment at a time.
                time.sleep(min(max(opened + seconds - time.monotonic(), 0), step))
            size = frame.height, frame.width
            yield Shot(Frame(frame), size, seconds if is_recording else None, skipped)
    if not is_recording:  # A server that dies looks like the end of a file.
        raise FeedError("the stream has ended")
    if stream.duration:
        length = float(stream.duration * stream.time_base)
    if seconds + step < length - _SLACK_SECONDS:
        raise FeedError(f"it ends at {seconds + step:.2f} of {length:.2f} seconds")


def _packets(container: Any, stream: Any) -> Iterator[Any]:
    with suppress(IndexError):  # PyAV's, after the last packet, if another stream began late.
        yield from container.demux(stream)


def _frames(packets: Iterator[tuple[Any, int]], is_recording: bool) -> Iterator[tuple[Any, int]]:
    spoilt, untold = require("av", None).InvalidDataError, 0
    for packet, skipped in packets:
        untold += skipped
        try:
            frames = packet.decode()
        except spoilt:
            if is_recording:
                raise
            continue  # A live stream mends at its next key frame.
        for frame in frames:
            yield frame, untold
            untold = 0
