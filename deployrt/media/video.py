"""Reading video files, through PyAV."""

from __future__ import annotations

import math
import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deployrt.cores import usable_cores
from deployrt.cuda.driver import Driver
from deployrt.errors import InputError
from deployrt.extras import require
from deployrt.log import logger
from deployrt.media.arrays import MAX_PIXELS
from deployrt.media.frames import ON_GPU, PLANAR, Frame
from deployrt.media.items import Item, failed_item
from deployrt.media.pyav import open_input
from deployrt.media.sampling import EVERY_FRAME, Sampling
from deployrt.media.video_damage import ONE_FRAME_A_PACKET, Ledger

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

MAX_CODEC_THREADS = 16  # FFmpeg gains nothing from more.
_DEFAULT_RATE = 25
_MAX_GUESSED_RATE = 240  # Where the rate varies, FFmpeg may guess that of the clock.
_MOST_REORDERED = 16  # Frames.
_ROUNDING = 1e-6  # Seconds.
# In other containers the stamps may start again, so a time does not name one place.
_INDEXED = ("mov", "matroska", "flv", "avi")


def open_container(path: Path, **keywords: Any) -> InputContainer:
    """Open a local file. A playlist under a video's name cannot make FFmpeg fetch anything."""
    name = f"file:{path.absolute()}"  # Or a name such as "a:b" would be a protocol.
    return open_input(name, container_options={"protocol_whitelist": "file"}, **keywords)


class VideoReader:
    """A video's frames, upright and each at its own size. Close it after use."""

    def __init__(
        self,
        path: Path,
        at_once: int = 1,
        sampling: Sampling = EVERY_FRAME,
        gpu: Driver | None = None,
    ) -> None:
        """``at_once`` videos share the cores. A ``gpu`` decodes the video, if it can."""
        self.path, self._at_once, self._sampling = path, at_once, sampling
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
        rate = self._stream.guessed_rate
        if not rate or rate > _MAX_GUESSED_RATE:
            rate = self._stream.average_rate or _DEFAULT_RATE
        self._step = float(1 / rate)
        if gpu:
            self._move_to(gpu)
        stated = sampling.share(self._stream.frames, self._step)  # Trimming may hide some of them.
        self.length: int | None = math.ceil(stated - _ROUNDING) or None

    @property
    def likely_length(self) -> float:
        """In wanted frames. A recording that does not say is taken to be long."""
        duration = self._container.duration
        frames = duration / 1e6 / self._step if duration else math.inf
        return self.length or self._sampling.share(frames, self._step)

    def items(self) -> Generator[Item, None, None]:
        """Every wanted frame that can be decoded, then an error if some are lost or damaged."""
        source, stride = str(self.path), self._sampling.stride
        start, end = self._sampling.start - _ROUNDING, self._sampling.end - _ROUNDING
        has_skipped = self._seek()
        ledger = Ledger(self.path, self._container, self._stream, self._step)
        clock, sizes = _Clock(self._stream, self._step, has_skipped), set[tuple[int, int]]()
        held: Item | None = None  # Until it is known whether another follows.
        number, seconds = -1, 0.0
        for frame in self._frames(ledger):
            seconds, duration = clock.times(frame)
            number = round(seconds / self._step) if has_skipped and number < 0 else number + 1
            if seconds >= end:
                break
            ledger.add_frame(frame, seconds)
            if seconds < start:
                continue
            if held and (number - (held.frame or 0)) % stride:
                held = held._replace(duration=seconds + duration - held.seconds)
                continue
            size = frame.height, frame.width
            if size not in sizes:
                if sizes:
                    logger.warning(
                        "%s changes size to %d x %d at frame %d. Results are in each frame's own "
                        "pixels.",
                        *(source, frame.width, frame.height, number),
                    )
                sizes.add(size)
            if held:
                yield held
            held = Item(source, Frame(frame), number, seconds, duration, size=size)
        if number < 0:
            yield failed_item(source, InputError(f"{source} holds no frame that can be decoded"))
        elif damage := ledger.spoilt() if seconds >= end else ledger.damage():
            yield from [held] if held else []
            yield failed_item(source, InputError(f"{source} may be cut or damaged: {damage}"))
        elif held is None:
            last = f": its last is at {seconds:.2f} seconds" if seconds < end else ""
            yield failed_item(source, InputError(f"{source} has no frame in the time range{last}"))
        else:
            if doubt := ledger.doubt(to_the_end=seconds < end):
                logger.warning("%s may have lost frames: %s", source, doubt)
            yield held._replace(last=True)

    def close(self) -> None:
        self._container.close()

    def _move_to(self, gpu: Driver) -> None:
        codec = self._stream.codec_context
        if codec.name == "mjpeg" or codec.pix_fmt not in PLANAR:
            return
        from av.codec.hwaccel import HWAccel

        # FFmpeg would change the primary context's flags.
        context: dict[str, object] = {"primary_ctx": "0", "current_ctx": "1"}
        try:
            nvdec = HWAccel(ON_GPU, str(gpu.gpu.index), True, context, is_hw_owned=True)
            with gpu:
                container = open_container(self.path, hwaccel=nvdec)
        except (*self._errors, RuntimeError, TypeError) as error:  # The last: PyAV before 17.
            logger.warning("%s is decoded on the CPU, since NVDEC fails: %s", self.path, error)
            return
        self.close()
        self._container = container
        self._stream = self._choose_stream()
        if self._stream.codec_context.is_hwaccel:
            self._stream.codec_context.thread_count = 1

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
        codec.thread_count = min(max(usable_cores() // self._at_once, 1), MAX_CODEC_THREADS)
        # Threads that take a frame each can lose an error, which only counting then shows.
        codec.thread_type = "AUTO" if codec.name in ONE_FRAME_A_PACKET else "SLICE"
        return stream

    def _seek(self) -> bool:
        """Go to a key frame before the start, if the file can say where one is."""
        stream, kind = self._stream, self._container.format.name.partition(",")[0]
        is_untimed = kind == "avi" and stream.codec_context.has_b_frames
        if kind not in _INDEXED or is_untimed or stream.start_time is None:
            return False
        start = min(self._sampling.start, (self._container.duration or 0) / 1e6)
        # An index may hold times of decoding, which come a few frames before those of showing.
        ticks = int((start - _MOST_REORDERED * self._step) / stream.time_base)
        if ticks <= 0:
            return False
        try:
            self._container.seek(stream.start_time + ticks, stream=stream)
        except self._errors:  # It has no index. Decoding gets there too.
            self.close()
            self._container = open_container(self.path)
            self._stream = self._choose_stream()
            return False
        return True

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

    def __init__(self, stream: Any, step: float, has_skipped: bool) -> None:
        self._unit, self._step = float(stream.time_base), step
        # These keep no time of showing, and FFmpeg's guess is wrong where frames are reordered.
        self._by_arrival = stream.container.format.name in ("avi", "asf")
        self._origin = None if self._by_arrival and not has_skipped else stream.start_time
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
