"""Arrays of any accepted shape and type, as BGR uint8 [H, W, 3]."""

from __future__ import annotations

import cv2
import numpy as np

from deployrt.errors import InputError
from deployrt.log import warn_once
from deployrt.media.pixel_limit import MAX_PIXELS as MAX_PIXELS
from deployrt.media.pixel_limit import check_limits


def from_array(array: np.ndarray, name: str) -> np.ndarray:
    if array.size == 0:
        raise InputError(f"{name} is empty: its shape is {array.shape}. Check any crop's bounds.")
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] > 4:
        raise InputError(
            f"{name} must have the shape [H, W] or [H, W, C] with up to 4 channels, not "
            f"{array.shape}.{_shape_advice(array.shape)}"
        )
    height, width, channels = array.shape
    check_size(height, width, name)
    if channels != 3:
        array = array[..., : 3 if channels == 4 else 1]  # Alpha is dropped, as by cv2.imread.
    if array.dtype != np.uint8:
        array = _to_uint8(array, name)
    return array if channels >= 3 else cv2.cvtColor(array, cv2.COLOR_GRAY2BGR)


def _shape_advice(shape: tuple[int, ...]) -> str:
    if len(shape) == 1:
        return " If it holds an encoded file, pass image.tobytes()."
    if len(shape) == 3 and shape[0] in (1, 3, 4):
        return " If its channels come first, pass image.transpose(1, 2, 0)."
    return " For several images use batch_predict." if len(shape) == 4 else ""


def check_size(height: int, width: int, name: str) -> None:
    if height < 1 or width < 1:
        raise InputError(f"{name} is empty: it is {width} x {height} pixels.")
    check_limits(height, width, name)


def _to_uint8(array: np.ndarray, name: str) -> np.ndarray:
    if array.dtype.kind not in "uif":
        raise InputError(f"{name} has the type {array.dtype}. Convert it to uint8, 0 to 255.")
    low, high = array.min(), array.max()
    if array.dtype.kind == "u" and array.itemsize == 2:
        if 0 < high <= 255:
            raise InputError(
                f"{name} is 16-bit, but its largest value is {high}, so it would be black. If "
                "the values are 8-bit levels, convert it with astype(numpy.uint8)."
            )
        if 0 < high < 4096:
            warn_once(
                f"{name} is nearly black. 16-bit images are read as 0 to 65535: scale "
                "10-bit and 12-bit data to that range first."
            )
        return (array >> 8).astype(np.uint8)
    # Only whole numbers beyond 1 are surely levels. Others may be 0..1, or already normalised.
    if low >= 0 and high <= 255 and high != 1:
        levels = array.astype(np.uint8)
        if array.dtype.kind != "f" or np.array_equal(levels, array):
            return levels
    raise InputError(
        f"{name} is {array.dtype} with values from {low:g} to {high:g}, so its range is unclear. "
        "Convert it to uint8, 0 to 255; from 0 to 1 that is (image * 255).round().astype('uint8')."
    )
