"""A plan on the host: OpenCV resizes, then one pass does colour, levels, border and layout."""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Callable

import cv2
import numpy as np

from deployrt.ops import native
from deployrt.ops.image.plan import Geometry, ImagePlan


class HostKernel:
    """Runs one plan, with ``levels`` [3, 256] in place of its scale and offset."""

    def __init__(self, plan: ImagePlan, levels: np.ndarray) -> None:
        self._plan = plan
        self._levels = levels
        # Colours in pack.cpp.
        self._colours = np.r_[levels.ravel(), plan.pad_fill, plan.stride_fill].astype(np.float32)

    def run(self, image: np.ndarray, geometry: Geometry, out: np.ndarray) -> None:
        """Fill ``out``, a float32 tensor of the canvas's size with any strides."""
        plan = self._plan
        planes = out if plan.channels_first else out.transpose(2, 0, 1)
        library = native.library() if out.flags.aligned else None
        if plan.in_floats and image.shape[:2] != geometry.resized:
            if library is not None and plan.interpolation == "linear":
                self._resize_floats(library, image, geometry, planes)
                return
            image, library = image.astype(np.float32), None
        pixels = plan.resize(image)
        if pixels.shape[:2] != geometry.resized:
            raise AssertionError(f"Resized to {pixels.shape[:2]}, not to {geometry.resized}")
        (top, left), (height, width) = geometry.offset, geometry.canvas
        if geometry.resized[0] > height or geometry.resized[1] > width:  # A crop.
            pixels = pixels[-top : height - top, -left : width - left]
            geometry = geometry._replace(resized=geometry.canvas, offset=(0, 0))
        if plan.to_rgb:
            pixels = pixels[..., ::-1]
        if library is None:
            self._pack_with_numpy(pixels, geometry, planes)
            return
        layout = _layout(pixels, geometry, planes)
        _kernel(library)(pixels.ctypes.data, layout, self._colours.ctypes.data, out.ctypes.data)

    def _resize_floats(
        self, library: ctypes.CDLL, image: np.ndarray, geometry: Geometry, planes: np.ndarray
    ) -> None:
        plan = self._plan
        pixels = image[..., ::-1] if plan.to_rgb else image
        sampling = struct.pack(  # Sampling in pack.cpp.
            "2q 2d 6f", *image.shape[:2], *geometry.step, *plan.scale, *plan.offset
        )
        source, colours, out = (
            ctypes.c_void_p(array.ctypes.data) for array in (pixels, self._colours, planes)
        )
        layout = _layout(pixels, geometry, planes)
        library.deployrt_resize_floats(source, layout, sampling, colours, out)

    def _pack_with_numpy(self, pixels: np.ndarray, geometry: Geometry, planes: np.ndarray) -> None:
        (top, left), (height, width) = geometry.offset, geometry.resized
        for channel, plane in enumerate(planes):
            if geometry.padded != geometry.canvas:
                plane[:] = self._plan.stride_fill[channel]
            if geometry.resized != geometry.padded:
                plane[: geometry.padded[0], : geometry.padded[1]] = self._plan.pad_fill[channel]
            source = pixels[..., channel]
            if source.dtype == np.uint8:
                levels = cv2.LUT(np.ascontiguousarray(source), self._levels[channel])
            else:
                levels = source * self._plan.scale[channel] + self._plan.offset[channel]
            plane[top : top + height, left : left + width] = levels


def _layout(pixels: np.ndarray, geometry: Geometry, planes: np.ndarray) -> ctypes.Array:
    """Layout in pack.cpp."""
    return (ctypes.c_int64 * 14)(
        *geometry.resized,
        *geometry.offset,
        *geometry.padded,
        *geometry.canvas,
        *pixels.strides,
        *(stride // 4 for stride in planes.strides),
    )


@functools.cache
def _kernel(library: ctypes.CDLL) -> Callable[..., None]:
    kernel = library.deployrt_pack_image
    kernel.argtypes = (ctypes.c_void_p,) * 4
    kernel.restype = None
    return kernel
