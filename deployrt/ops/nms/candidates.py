"""Views that make every kind of detection head look alike to the NMS kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from deployrt.errors import BackendError

CandidateLayout = Literal[
    "boxes_scores",  # Corners [N, A, 4] and scores [N, C, A].
    "boxes_then_scores",  # [N, A, 4 + C], corners.
    "yolov5",  # [N, A, 5 + C]: centre and size, objectness, classes.
    "yolov8",  # [N, 4 + C, A]: centre and size, classes.
]


class Candidates(NamedTuple):
    """One image's boxes and scores, as views with any strides."""

    boxes: np.ndarray  # [A, 4]
    scores: np.ndarray  # [C, A]
    objectness: np.ndarray | None = None  # [A]; multiplies the scores.
    centred: bool = False  # Boxes are centre x, centre y, width, height instead of corners.


# One image's final corners, scores and labels.
Rows = tuple[np.ndarray, np.ndarray, np.ndarray]


class Kept(NamedTuple):
    """What NMS keeps of one image."""

    boxes: np.ndarray  # float32 [K, 4], corners
    scores: np.ndarray  # float32 [K]
    labels: np.ndarray  # int32 [K]
    anchors: np.ndarray  # int32 [K]


def nan_scores_error() -> BackendError:
    """NMS passes over NaN, so without this error the detections would vanish silently."""
    return BackendError(
        "The network gave NaN scores for this image",
        "If FP16 is on, turn it off: the model overflows it. Otherwise check the weights.",
    )


def view_candidates(
    layout: CandidateLayout, outputs: Sequence[np.ndarray], image: int, extras: int = 0
) -> Candidates:
    """View one image of a batch of network outputs, without copying. Each anchor's last
    ``extras`` values are left out."""
    first = outputs[0][image]
    if extras:
        first = first[:-extras] if layout == "yolov8" else first[:, :-extras]
    if layout == "boxes_scores":
        return Candidates(first, outputs[1][image])
    if layout == "boxes_then_scores":
        return Candidates(first[:, :4], first[:, 4:].T)
    if layout == "yolov5":
        return Candidates(first[:, :4], first[:, 5:].T, first[:, 4], centred=True)
    return Candidates(first[:4].T, first[4:], centred=True)


def view_anchors(layout: str, output: np.ndarray, image: int) -> np.ndarray:
    """One image's ``[A, values]``, of a layout that has one row or column for each anchor."""
    return output[image].T if layout == "yolov8" else output[image]
