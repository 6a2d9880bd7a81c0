"""NMS on the host: the C++ kernel, or NumPy where it was not built."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable

import numpy as np

from deployrt.errors import InputError
from deployrt.ops import native
from deployrt.ops.nms import reference
from deployrt.ops.nms.candidates import Candidates, Kept
from deployrt.ops.nms.settings import NmsSettings

MAX_SCORES = 2**31 - 1  # Classes times anchors: the kernel indexes them in 32 bits.

_METHODS = {"hard": 0, "matrix": 1, "none": 2}
_INTEGER_SETTINGS = (
    "nms_top_k",
    "keep_top_k",
    "background_label",
    "normalized",
    "multi_label",
    "group_by_class",
    "gaussian",
    "agnostic",
)
_FLOAT_SETTINGS = ("score_threshold", "iou_threshold", "eta", "post_threshold", "gaussian_sigma")


class _Settings(ctypes.Structure):  # Settings in types.h.
    _fields_ = (
        *((name, ctypes.c_int32) for name in ("method", *_INTEGER_SETTINGS)),
        *((name, ctypes.c_float) for name in _FLOAT_SETTINGS),
    )


class _Matrix(ctypes.Structure):  # Matrix in types.h.
    _fields_ = (("data", ctypes.c_void_p), ("down", ctypes.c_int64), ("across", ctypes.c_int64))


_ABSENT = _Matrix()


class _Candidates(ctypes.Structure):  # Candidates in types.h.
    _fields_ = (
        *((name, _Matrix) for name in ("boxes", "scores", "objectness", "turns")),
        *((name, ctypes.c_int64) for name in ("classes", "anchors", "centred", "turn_values")),
    )


def nms(candidates: Candidates, settings: NmsSettings, turns: np.ndarray | None = None) -> Kept:
    """Threshold, suppress and rank one image's candidates, exactly as the reference does.

    Boxes of eight values are quadrilaterals, and the kept ones have eight too.
    """
    if candidates.boxes.shape[1:] == (8,):
        corners = candidates.boxes
        kept = nms(candidates._replace(boxes=corners[:, :4]), settings, corners)
        return kept._replace(boxes=corners[kept.anchors].astype(np.float32, copy=False))
    _check_shapes(candidates, turns)
    library = native.library()
    if library is None:
        return numpy_nms(candidates, settings, turns)

    boxes, scores = _aligned_floats(candidates.boxes), _aligned_floats(candidates.scores)
    views = _Candidates(
        _view(boxes), _view(scores), _ABSENT, _ABSENT, *scores.shape, candidates.centred
    )
    if turns is not None:
        turns = _aligned_floats(turns)
        views.turns, views.turn_values = _view(turns), turns.shape[1]
    if candidates.objectness is not None:
        objectness = _aligned_floats(candidates.objectness)[None]
        views.objectness = _view(objectness)
    room = scores.size if settings.keep_top_k < 0 else min(scores.size, settings.keep_top_k)
    rows = np.empty((room, 7), np.float32)  # Row in types.h.
    count = _kernel(library)(views, _pack(settings), rows.ctypes.data)
    if count < 0:
        raise MemoryError(f"NMS ran out of memory on {scores.shape} scores")
    rows = rows[:count]
    integers = rows.view(np.int32)
    return Kept(rows[:, :4].copy(), rows[:, 4].copy(), integers[:, 5].copy(), integers[:, 6].copy())


def numpy_nms(
    candidates: Candidates, settings: NmsSettings, turns: np.ndarray | None = None
) -> Kept:
    """The reference on only the best candidates, with more of them until the rest can't matter.

    A candidate is affected by better ones alone, and suppression never raises a positive score.
    """
    entrants = reference.above_threshold(candidates, settings)
    wanted = settings.keep_top_k
    count = 2 * wanted
    while 0 < count < len(entrants.scores) and settings.score_threshold >= 0:
        cut = np.partition(entrants.scores, -count)[-count]
        kept = reference.suppress(reference.take(entrants, entrants.scores >= cut), settings, turns)
        if len(kept.scores) == wanted and kept.scores.min() >= cut:
            return kept
        count *= 3
    return reference.suppress(entrants, settings, turns)


def _check_shapes(candidates: Candidates, turns: np.ndarray | None) -> None:
    boxes, scores, objectness, _ = candidates
    if scores.ndim != 2 or boxes.shape != (scores.shape[1], 4):
        raise InputError(
            f"NMS needs boxes [A, 4] and scores [C, A], not {boxes.shape} and {scores.shape}"
        )
    if objectness is not None and objectness.shape != (len(boxes),):
        raise InputError(f"NMS got {len(boxes)} boxes, but objectness of shape {objectness.shape}")
    if turns is not None and turns.shape not in ((len(boxes), 1), (len(boxes), 8)):
        raise InputError(f"NMS got {len(boxes)} boxes, but rotations of shape {turns.shape}")
    if scores.size > MAX_SCORES:
        raise InputError(f"NMS takes up to {MAX_SCORES:,} scores an image, not {scores.shape}")


def _aligned_floats(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.float32 and array.flags.aligned:
        return array
    return array.astype(np.float32)


def _view(array: np.ndarray) -> _Matrix:
    down, across = array.strides
    return _Matrix(array.ctypes.data, down // 4, across // 4)


@functools.lru_cache(maxsize=32)
def _pack(settings: NmsSettings) -> _Settings:
    return _Settings(
        _METHODS[settings.method],
        *(int(getattr(settings, name)) for name in _INTEGER_SETTINGS),
        *(float(getattr(settings, name)) for name in _FLOAT_SETTINGS),
    )


@functools.cache
def _kernel(library: ctypes.CDLL) -> Callable[..., int]:
    kernel = library.deployrt_nms
    kernel.argtypes = (ctypes.POINTER(_Candidates), ctypes.POINTER(_Settings), ctypes.c_void_p)
    kernel.restype = ctypes.c_int64
    return kernel
