"""Joints on the host."""

from __future__ import annotations

import ctypes

import numpy as np

from deployrt.ops import native


def find_joints(heatmaps: np.ndarray, dark: bool) -> np.ndarray:
    """float32 [J, 3] of [J, H, W]: x and y in cells, and the score, which is NaN for a broken map.

    ``dark`` moves a peak to the top of a Gaussian fitted around it (Zhang et al., "Distribution-
    Aware Coordinate Representation"). Without it, the peak moves a quarter cell uphill.
    """
    maps = np.ascontiguousarray(heatmaps, np.float32)
    library = native.library()
    if library is None:
        return np.array([_joint(one, dark) for one in maps], np.float32)
    joints = np.empty((len(maps), 3), np.float32)
    source, target = ctypes.c_void_p(maps.ctypes.data), ctypes.c_void_p(joints.ctypes.data)
    library.deployrt_find_joints(source, *maps.shape, dark, target)
    return joints


def _joint(heatmap: np.ndarray, dark: bool) -> tuple[float, float, float]:
    (height, width), margin = heatmap.shape, 2 if dark else 1
    y, x = divmod(int(heatmap.argmax()), width)
    score = heatmap[y, x] if np.isfinite(heatmap).all() else np.nan
    if not score > 0:
        return 0, 0, score
    if not (1 < x < width - margin and 1 < y < height - margin):
        return x, y, score
    if dark:
        across, down = _dark_shift(heatmap, y, x)
    else:
        slopes = heatmap[y, x + 1] - heatmap[y, x - 1], heatmap[y + 1, x] - heatmap[y - 1, x]
        across, down = np.sign(slopes) / 4
    return x + across, y + down, score


def _dark_shift(heatmap: np.ndarray, y: int, x: int) -> tuple[float, float]:
    padded = np.pad(heatmap, 1)
    rows = padded[:, :-2] + padded[:, 2:] + 2 * padded[:, 1:-1]
    blurred = (rows[:-2] + rows[2:] + 2 * rows[1:-1]) / 16
    if (top := blurred.max()) == 0:
        return 0, 0
    around = blurred[y - 2 : y + 3, x - 2 : x + 3] * (heatmap[y, x] / top)
    v = np.log(np.maximum(around.astype(float), 1e-10))
    dx, dy = (v[2, 3] - v[2, 1]) / 2, (v[3, 2] - v[1, 2]) / 2
    dxx, dyy = (v[2, 4] - 2 * v[2, 2] + v[2, 0]) / 4, (v[4, 2] - 2 * v[2, 2] + v[0, 2]) / 4
    dxy = (v[3, 3] - v[3, 1] - v[1, 3] + v[1, 1]) / 4
    if (determinant := dxx * dyy - dxy * dxy) == 0:
        return 0, 0
    return (dxy * dy - dyy * dx) / determinant, (dxy * dx - dxx * dy) / determinant
