"""Label maps on the host. Nothing here holds more than one class at the image's size."""

from __future__ import annotations

import ctypes
from typing import NamedTuple

import numpy as np

from deployrt.errors import ModelError
from deployrt.ops import native
from deployrt.ops.labelmaps.window import Window
from deployrt.ops.nms.candidates import nan_scores_error

BYTE_CLASSES = 256  # The kernels write uint8. More classes take NumPy, and uint16.
MAX_CLASSES = 2**16 - 1


class Maps(NamedTuple):
    labels: np.ndarray  # [H, W]
    scores: np.ndarray | None = None  # float32, of each pixel's own class.


def label_maps(
    output: np.ndarray, window: Window, with_scores: bool = False, softmax: bool = False
) -> Maps:
    """From one image's labels, [h, w] or [1, h, w], or its scores, [classes, h, w].

    Scores are resized first, and then each pixel takes the first of its best classes. A lone
    plane of scores holds the logits of class 1.
    """
    if output.dtype.kind != "f":
        return Maps(_resized_labels(output.reshape(output.shape[-2:]), window))
    planes = np.ascontiguousarray(output, np.float32)
    if len(planes) == 1:
        planes = np.concatenate([np.zeros_like(planes), planes])
    library = native.library()
    if library is None or len(planes) > BYTE_CLASSES:
        return _best_with_numpy(planes, window, with_scores, softmax)
    labels = np.empty(window.size, np.uint8)
    scores = np.empty(window.size, np.float32) if with_scores else None
    source, *results = (
        ctypes.c_void_p(None if array is None else array.ctypes.data)
        for array in (planes, labels, scores)
    )
    status = library.deployrt_best_classes(source, len(planes), window.pack(), softmax, *results)
    if status:
        raise nan_scores_error() if status == 1 else MemoryError()
    return Maps(labels, scores)


def _resized_labels(labels: np.ndarray, window: Window) -> np.ndarray:
    lowest, highest = int(labels.min()), int(labels.max())
    if lowest < 0 or highest >= MAX_CLASSES:
        raise ModelError(f"The network gives labels from {lowest} to {highest}: not class ids")
    labels = labels.astype(np.uint8 if highest < BYTE_CLASSES else np.uint16)
    if labels.shape == window.size and window.rows.step == window.columns.step == 1:
        return labels
    return labels.take(window.columns.nearest(), 1).take(window.rows.nearest(), 0)


def _best_with_numpy(planes: np.ndarray, window: Window, with_scores: bool, softmax: bool) -> Maps:
    (above, below, down), (left, right, across) = window.rows.taps(), window.columns.taps()

    def resized(plane: np.ndarray) -> np.ndarray:
        wide = _mix(plane.take(left, 1), plane.take(right, 1), across)
        return _mix(wide[above], wide[below], down[:, None])

    if not np.isfinite(planes).all():
        raise nan_scores_error()
    labels = np.zeros(window.size, np.uint8 if len(planes) <= BYTE_CLASSES else np.uint16)
    best = resized(planes[0])
    for label in range(1, len(planes)):
        scores = resized(planes[label])
        labels[scores > best] = label
        np.maximum(best, scores, out=best)
    if with_scores and softmax:
        best = np.reciprocal(sum(np.exp(resized(plane) - best) for plane in planes))
    return Maps(labels, best if with_scores else None)


def _mix(before: np.ndarray, after: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return before + (after - before) * weight
