"""Small videos, sound and damaged, and reading them back without deployrt."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

_NOISE = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
SCENE = cv2.resize(_NOISE, (128, 96), interpolation=cv2.INTER_CUBIC)


def moving(count, scene=SCENE):
    return [np.roll(scene, 2 * number, 1) for number in range(count)]


def record(path, frames, codec="libx264", times=None, sound=0, mux=None, title="", **options):
    """At 25 Hz, or at ``times`` in milliseconds, with ``sound`` seconds of audio."""
    unit = Fraction(1, 1000 if times else 25)
    with av.open(str(path), "w", container_options=mux or {}) as video:
        stream = video.add_stream(codec, 25, {"g": "10", **options})
        encoder = stream.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.pix_fmt = {"mjpeg": "yuvj420p", "ffv1": "bgr0"}.get(codec, "yuv420p")
        encoder.time_base, encoder.thread_count = unit, 1
        if title:
            video.metadata["title"] = stream.metadata["title"] = title
        if sound:
            audio = video.add_stream("aac" if path.suffix in (".mp4", ".flv") else "mp2", 48000)
            noise = np.random.default_rng(0).integers(-999, 999, (1, int(48000 * sound)), np.int16)
            samples = av.AudioFrame.from_ndarray(noise, "s16", "mono")
            samples.sample_rate, samples.pts = 48000, 0
            video.mux([*audio.encode(samples), *audio.encode()])
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "bgr24")
            frame.pts, frame.time_base = times[number] if times else number, unit
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return Path(path)


def frame_starts(path):
    with av.open(str(path)) as video:
        return [packet.pos for packet in video.demux(video=0) if packet.size and packet.pos]


def play(path):
    """Each frame's time and pixels, and the length in seconds."""
    with av.open(str(path)) as video:
        frames = [(one.time, one.to_ndarray(format="bgr24")) for one in video.decode(video=0)]
        return *map(list, zip(*frames, strict=True)), video.duration / 1e6
