"""Telling a video that lost frames from one that is trimmed, or whose rate varies.

FFmpeg skips what it cannot read, mostly without an error. A pause in the timestamps proves
nothing, and nor does the header's count of frames, so the evidence is gathered here.
"""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

ONE_FRAME_A_PACKET = ("h264", "hevc", "vp9")

# The bytes between two frames that a container may need for itself, at the most.
_OVERHEAD = {"matroska": 128, "flv": 256, "avi": 128}
# Streams that a link may drop parts of. They are seldom recorded at a varying rate.
_BROADCAST = ("mpegts", "mpeg", "asf")
_STEADY_SHARE = 0.8
_STATES_ITS_LENGTH = ("matroska", "avi")
_WHOLE_ENOUGH = 0.9  # Of a length that is only an estimate.
_FRAMES_OF_SLACK = 1.5


class Ledger:
    """What went into a decoder, and what came out."""

    def __init__(self, path: Path, container: Any, stream: Any, step: float) -> None:
        """``step`` is the usual time from one frame to the next."""
        self._path, self._container, self._stream, self._step = path, container, stream, step
        self._kind = container.format.name.partition(",")[0]
        self._unit = float(stream.time_base)
        self._packets = self._frames = self._faults = self._early_faults = self._holes = 0
        self._first_stamps: list[int] = []
        self._seconds, self._steady, self._pauses = -step, 0, 0
        self._interlaced = False
        self._video_end = self._any_end = -math.inf
        self._expected_at: int | None = None  # The byte at which the next frame should start.

    def add_packet(self, packet: Any) -> None:
        stamp = packet.dts if packet.pts is None or self._kind == "avi" else packet.pts
        start = end = -math.inf
        if stamp is not None:
            unit = float(packet.time_base)
            start = stamp * unit
            end = start + (packet.duration or 0) * unit
        self._any_end = max(self._any_end, end)
        if packet.stream is not self._stream:
            if self._expected_at is not None:
                self._expected_at += packet.size + 32
            return
        if packet.is_corrupt:
            self.add_fault()
        # Matroska has no edit list: FFmpeg gives no time to what a trim left before the start.
        if not (packet.is_discard or (stamp is None and self._kind == "matroska")):
            self._packets += 1
            if not self._frames and stamp is not None:
                self._first_stamps.append(stamp)
        if packet.pos is not None:
            skipped = 0 if self._expected_at is None else packet.pos - self._expected_at
            paused = start > self._video_end + self._step / 2
            self._holes += paused and skipped > _OVERHEAD.get(self._kind, math.inf)
            self._expected_at = packet.pos + packet.size
        self._video_end = max(self._video_end, end, start + self._step)

    def add_frame(self, frame: Any, seconds: float) -> None:
        if not self._frames and frame.pts is not None and self._kind != "avi":
            # After a cut at a key frame, those that lean on the lost side are not meant to show.
            key = self._first_stamps[0] if self._first_stamps else frame.pts
            self._packets -= sum(stamp < key for stamp in self._first_stamps)
        steps, self._seconds = (seconds - self._seconds) / self._step, seconds
        self._steady += abs(steps - 1) < 0.1
        self._pauses += steps > 1.9
        self._frames += 1
        self._interlaced |= frame.interlaced_frame
        self._faults += frame.is_corrupt

    def add_fault(self) -> None:
        if self._frames:
            self._faults += 1
        else:
            self._early_faults += 1

    def damage(self) -> str | None:
        """What is surely wrong, once all frames are read."""
        if short := self._shortfall(exactly=self._kind == "mov"):
            return short
        if (missing := _stated_size(self._path, self._kind) - self._container.size) > 0:
            return f"it lacks {missing:,} bytes, and {self._frames} frames could be decoded"
        return self.spoilt()

    def spoilt(self) -> str | None:
        """What is surely wrong with the frames so far."""
        if self._faults:
            return f"some frames are lost or spoilt, and {self._frames} could be decoded"
        return None

    def doubt(self, to_the_end: bool) -> str | None:
        """What is probably wrong with the file, or with as much of it as was read."""
        if to_the_end and (short := self._shortfall(exactly=self._kind in _STATES_ITS_LENGTH)):
            return short
        if self._holes:
            return "it pauses where a stretch of the file cannot be read"
        if (
            self._kind in _BROADCAST
            and self._pauses
            and self._steady > _STEADY_SHARE * self._frames
        ):
            return "its steady rate has a gap"
        if self._kind == "mpegts" and all(self._container.size % size for size in (188, 192, 204)):
            return "it ends in the middle of a packet"
        countable = self._stream.codec_context.name in ONE_FRAME_A_PACKET and not self._interlaced
        if to_the_end and countable and self._frames < self._packets:
            return f"only {self._frames} of its {self._packets} could be decoded"
        return "its start cannot be decoded" if self._early_faults else None

    def _shortfall(self, exactly: bool) -> str | None:
        reached, stated = self._length()
        slack = _FRAMES_OF_SLACK * self._step
        if reached < (stated if exactly else stated * _WHOLE_ENOUGH) - slack:
            return f"it ends at {reached:.2f} of {stated:.2f} seconds, after {self._frames} frames"
        return None

    def _length(self) -> tuple[float, float]:
        """The seconds that were read, and those that the header states. Both 0 if unknown."""
        stream = self._stream
        if self._video_end == -math.inf:
            return 0, 0
        if self._kind == "avi":  # FFmpeg shortens the duration of a cut file, but not this.
            return self._video_end, stream.frames * self._unit
        if self._kind == "mov":
            start = (stream.start_time or 0) * self._unit
            return self._video_end - start, (stream.duration or 0) * self._unit
        return max(self._video_end, self._any_end), (self._container.duration or 0) / 1e6


def _stated_size(path: Path, kind: str) -> int:
    """The file's size by its header, or 0. A recorder that cannot go back leaves all bits set."""
    if kind not in ("avi", "matroska") or not path.is_file():
        return 0
    with path.open("rb") as file:
        header = file.read(128)
    if kind == "avi":
        size = int.from_bytes(header[4:8], "little")
        return size + 8 if size < 2**31 - 1 else 0
    before, segment, after = header.partition(b"\x18\x53\x80\x67")
    if after[:1] != b"\x01" or after[1:2] == b"\xff":  # A size of seven bytes follows the 1.
        return 0
    return len(before) + len(segment) + 8 + int.from_bytes(after[1:8], "big")
