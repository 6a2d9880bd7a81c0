"""A decoded video frame, whose colours are converted only if the host needs its pixels."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from deployrt.errors import InputError
from deployrt.extras import require
from deployrt.media.colours import reformatted
from deployrt.ops.image.yuv import Colours, Yuv

if TYPE_CHECKING:
    from av import VideoFrame

ON_GPU = "cuda"  # FFmpeg's name for the format of a frame that NVDEC has decoded.
PLANAR = ("yuv420p", "yuvj420p")
_FULL_RANGE = 2
# Red's and blue's shares of the brightness, by FFmpeg's number for the standard.
_SHARES = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)}
_BT601 = (0.299, 0.114)


class Frame:
    """Called, or read as an array, it gives upright BGR pixels."""

    def __init__(self, frame: VideoFrame) -> None:
        self._frame = frame

    def __call__(self) -> np.ndarray:
        frame = self._frame
        try:
            pixels = reformatted(frame, "bgr24").to_ndarray()
        except require("av", None).FFmpegError as error:
            kind = frame.format.name
            raise InputError(f"A frame in {kind} cannot be converted: {error}") from error
        if frame.format.name == "bgr24":  # The decoder makes its next frame from these very bytes.
            pixels = pixels.copy()
        turns = round(frame.rotation / 90) % 4
        return np.ascontiguousarray(np.rot90(pixels, turns)) if turns else pixels

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return self()

    def as_yuv(self) -> Yuv | None:
        """The frame as it is, if the GPU's kernel gives the same pixels as a call would."""
        frame = self._frame
        kind, shape = frame.format.name, (frame.height, frame.width, 3)
        is_plain = not (shape[0] % 2 or shape[1] % 2 or frame.rotation or frame.interlaced_frame)
        if not is_plain or kind not in (*PLANAR, ON_GPU):
            return None
        colours = _colours(
            PLANAR[0] if kind == ON_GPU else kind, frame.colorspace, frame.color_range
        )
        planes: Any = frame.planes  # Before Python 3.12, no type says that they are buffers.
        luma, blue, *rest = planes
        if colours is None or min(luma.line_size, blue.line_size) <= 0:
            return None
        if kind == ON_GPU:  # NV12, since only 8-bit 4:2:0 streams are given to NVDEC.
            addresses = luma.buffer_ptr, blue.buffer_ptr, blue.buffer_ptr + 1
            return Yuv(shape, (luma.line_size, blue.line_size, 2), colours, addresses, (), frame)
        if rest[0].line_size != blue.line_size:
            return None
        arrays = tuple(np.frombuffer(plane, np.uint8) for plane in planes)
        return Yuv(shape, (luma.line_size, blue.line_size, 1), colours, (), arrays, frame)


@cache
def _colours(kind: str, standard: int, extent: int) -> Colours | None:
    """None unless they give FFmpeg's own pixels, which depend on its version and the processor."""
    av = require("av", None)
    is_full_range = extent == _FULL_RANGE or kind == "yuvj420p"
    colours = Colours.of(*_SHARES.get(standard, _BT601), is_full_range)
    trial, planes = av.VideoFrame(128, 32, kind), []
    trial.colorspace, trial.color_range = standard, extent
    for seed, plane in enumerate(trial.planes):
        levels = np.frombuffer(plane, np.uint8).reshape(plane.height, -1)
        levels[:] = np.random.default_rng(seed).integers(0, 256, levels.shape)
        planes.append(levels[:, : plane.width])
    try:
        return colours if np.array_equal(colours.to_bgr(*planes), Frame(trial)()) else None
    except InputError:
        return None
