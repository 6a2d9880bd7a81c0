"""Reading video files, through PyAV."""

from __future__ import annotations

import math
import os
from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from deployrt.cores import usable_cores
from deployrt.errors import InputError
from deployrt.extras import require
from deployrt.log import logger
from deployrt.media.arrays import MAX_PIXELS
from deployrt.media.colours import reformatted
from deployrt.media.items import Item, failed_item
from deployrt.media.video_damage import ONE_FRAME_A_PACKET, Ledger

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

MAX_CODEC_THREADS = 16  # FFmpeg gains nothing from more.
_DEFAULT_RATE = 25
_MAX_GUESSED_RATE = 240  # Where the rate varies, FFmpeg may guess that of the clock.


def open_container(path: Path) -> InputContainer:
    """Open a local file. A playlist under a video's name cannot make FFmpeg fetch anything."""
    name = f"file:{path.absolute()}"  # Or a name such as "a:b" would be a protocol.
    options = {"protocol_whitelist": "file"}
    return require("av", None).open(name, container_options=options, metadata_errors="ignore")


class VideoReader:
    """A video's frames, upright and each at its own size. Close it after use."""

    def __init__(self, path: Path, at_once: int = 1) -> None:
        """``at_once`` is the number of videos that share the cores."""
        self.path, self._at_once = path, at_once
        self._errors = (require("av", None).FFmpegError, MemoryError)
        if not os.path.isfile(path):
            raise InputError(f"Cannot read the video {path}: it is not a regular file")
        try:
            self._container = open_container(path)
        except self._errors as error:
            reason = getattr(error, "strerror", None) or "out of memory"
            raise InputError(
                f"{path} is unreadable, damaged, or not a video that FFmpeg knows ({reason})"
            ) from error
        try:
            self._stream = self._choose_stream()
        except InputError:
            self.close()
            raise
        self.length: int | None = self._stream.frames or None  # Trimming may hide some of them.
        rate = self._stream.guessed_rate
        if not rate or rate > _MAX_GUESSED_RATE:
            rate = self._stream.average_rate or _DEFAULT_RATE
        self._step = float(1 / rate)

    @property
    def likely_length(self) -> float:
        """In frames. A recording that does not say is taken to be long."""
        duration = self._container.duration
        return self.length or (duration / 1e6 / self._step if duration else math.inf)

    def items(self) -> Generator[Item, None, None]:
        """Every frame that can be decoded, and then an error if some are lost or damaged."""
        source, ledger = (
            str(self.path),
            Ledger(self.path, self._container, self._stream, self._step),
        )
        clock, sizes = _Clock(self._stream, self._step), set[tuple[int, int]]()
        held: Item | None = None  # Until it is known whether another follows.
        for number, frame in enumerate(self._frames(ledger)):
            seconds, duration = clock.times(frame)
            ledger.add_frame(frame, seconds)
            if (frame.width, frame.height) not in sizes:
                if sizes:
                    logger.warning(
                        "%s changes size to %d x %d at frame %d. Results are in each frame's own "
                        "pixels.",
                        *(source, frame.width, frame.height, number),
                    )
                sizes.add((frame.width, frame.height))
            if held:
                yield held
            size = frame.height, frame.width
            held = Item(source, partial(_pixels, frame), number, seconds, duration, size=size)
        if held is None:
            yield failed_item(source, InputError(f"{source} holds no frame that can be decoded"))
        elif damage := ledger.damage():
            yield held
            yield failed_item(source, InputError(f"{source} may be cut or damaged: {damage}"))
        else:
            if doubt := ledger.doubt():
                logger.warning("%s may have lost frames: %s", source, doubt)
            yield held._replace(last=True)

    def close(self) -> None:
        self._container.close()

    def _choose_stream(self) -> Any:
        streams = self._container.streams
        stream: Any = streams.best("video") if streams.video else None
        if stream is None or stream.codec_context is None:
            raise InputError(f"{self.path} holds no video that FFmpeg can decode")
        codec = stream.codec_context
        if codec.width * codec.height > MAX_PIXELS:
            raise InputError(f"{self.path} has frames of more than {MAX_PIXELS:,} pixels")
        codec.options = {"max_pixels": str(MAX_PIXELS)}  # For a size that changes later.
        if codec.name == "mjpeg":  # It would show what is left of a frame, and not mark it.
            codec.options["err_detect"] = "explode"
        codec.thread_count = min(
            max(2 * usable_cores() // self._at_once, 1), usable_cores(), MAX_CODEC_THREADS
        )
        # Threads that take a frame each can lose an error, which only counting then shows.
        codec.thread_type = "AUTO" if codec.name in ONE_FRAME_A_PACKET else "SLICE"
        return stream

    def _frames(self, ledger: Ledger) -> Iterator[VideoFrame]:
        try:
            # All streams, since the sound accounts for its share of the file's bytes and length.
            for packet in self._container.demux():
                if packet.size:
                    ledger.add_packet(packet)
                    if packet.stream is self._stream:
                        yield from self._decode(packet, ledger)
        except self._errors:
            ledger.add_fault()
        except IndexError:  # PyAV's, after the last packet, if a stream began in mid-file.
            pass
        yield from self._decode(None, ledger)

    def _decode(self, packet: Any, ledger: Ledger) -> list[VideoFrame]:
        try:
            return self._stream.codec_context.decode(packet)
        except self._errors:
            ledger.add_fault()
            return []


class _Clock:
    """Times that always rise, from stamps that may be absent, out of order, or start again."""

    def __init__(self, stream: Any, step: float) -> None:
        self._unit, self._step = float(stream.time_base), step
        # These keep no time of showing, and FFmpeg's guess is wrong where frames are reordered.
        self._by_arrival = stream.container.format.name in ("avi", "asf")
        self._origin = None if self._by_arrival else stream.start_time
        self._shift, self._last = 0.0, -step

    def times(self, frame: VideoFrame) -> tuple[float, float]:
        """When the frame is shown, and for how long."""
        stamp = frame.dts if self._by_arrival else frame.pts
        seconds = self._last + self._step
        if stamp is not None:
            self._origin = stamp if self._origin is None else self._origin
            stated = (stamp - self._origin) * self._unit + self._shift
            if stated > self._last and stated >= 0:
                seconds = stated
            elif stated < self._last - 1 or self._last < 0:  # Recordings that were joined.
                self._shift += seconds - stated
            else:
                seconds = self._last + 0.001
        self._last = seconds
        length = 0 if stamp is None or self._by_arrival else (frame.duration or 0) * self._unit
        return seconds, length if length * _MAX_GUESSED_RATE >= 1 else self._step


def _pixels(frame: VideoFrame) -> np.ndarray:
    try:
        pixels = reformatted(frame, "bgr24").to_ndarray()
    except require("av", None).FFmpegError as error:
        raise InputError(f"A frame in {frame.format.name} cannot be converted: {error}") from error
    turns = round(frame.rotation / 90) % 4
    return np.ascontiguousarray(np.rot90(pixels, turns)) if turns else pixels
