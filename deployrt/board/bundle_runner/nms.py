"""From one image's raw outputs to its detections. Equal scores go by class, then anchor."""

from typing import NamedTuple, Optional, Sequence, Tuple

import numpy as np

from .errors import BundleError
from .settings import Nms
from .suppression import decays, survivors

Rows = Tuple[np.ndarray, np.ndarray, np.ndarray]  # Corners, scores and labels.


class _Candidates(NamedTuple):
    boxes: np.ndarray  # [A, 4]
    scores: np.ndarray  # [C, A]
    objectness: Optional[np.ndarray]  # [A]
    centred: bool  # Boxes are a centre and a size.


def detect(layout: str, outputs: Sequence[np.ndarray], nms: Nms) -> Rows:
    """``outputs`` are float32, with no batch axis."""
    with np.errstate(all="ignore"):
        found = _view(layout, outputs)
        # The whole output is quickest to scan, but only NaN in its scores hides detections.
        if np.isnan(outputs[-1].max()) and any(
            part is not None and np.isnan(part).any() for part in (found.scores, found.objectness)
        ):
            raise BundleError(
                "The network gave NaN scores for this image. If FP16 is on, turn it off."
            )
        scores, labels, anchors = _above_threshold(found, nms)

        # Only better boxes affect a box, and no positive score rises, so the best few usually
        # settle the result.
        count = 2 * nms.keep_top_k if nms.score_threshold >= 0 else 0
        while 0 < count < len(scores):
            cut = np.partition(scores, -count)[-count]
            best = np.flatnonzero(scores >= cut)
            rows = _suppress(found, scores[best], labels[best], anchors[best], nms)
            if len(rows[1]) == nms.keep_top_k and rows[1].min() >= cut:
                return rows
            count *= 3
        return _suppress(found, scores, labels, anchors, nms)


def _view(layout: str, outputs: Sequence[np.ndarray]) -> _Candidates:
    table = outputs[0]
    if layout == "boxes_scores":
        return _Candidates(table, outputs[1], None, False)
    if layout == "yolov5":
        return _Candidates(table[:, :4], table[:, 5:].T, table[:, 4], True)
    table = table if layout == "yolov8" else table.T
    return _Candidates(table[:4].T, table[4:], None, layout == "yolov8")


def _above_threshold(found: _Candidates, nms: Nms) -> Tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scores, labels and anchors, by class and then anchor."""
    threshold, scores = np.float32(nms.score_threshold), found.scores
    anchors = np.arange(scores.shape[1])
    if found.objectness is not None:
        anchors = np.flatnonzero(found.objectness > threshold)
        scores = scores[:, anchors] * found.objectness[anchors]
    passes = scores > threshold
    if 0 <= nms.background_label < len(passes):
        passes[nms.background_label] = False
    labels, columns = np.divmod(np.flatnonzero(passes), max(len(anchors), 1))
    scores = scores[labels, columns]
    if not nms.multi_label:
        order = np.argsort(-scores, kind="mergesort")  # NumPy 1.13's name for a stable sort.
        best = np.sort(order[np.unique(columns[order], return_index=True)[1]])
        scores, labels, columns = scores[best], labels[best], columns[best]
    return scores, labels, anchors[columns]


def _suppress(
    found: _Candidates, scores: np.ndarray, labels: np.ndarray, anchors: np.ndarray, nms: Nms
) -> Rows:
    order = np.lexsort((-scores, labels))
    if nms.nms_top_k >= 0:
        rank_in_class = np.arange(len(labels)) - np.searchsorted(labels, labels)
        order = order[rank_in_class < nms.nms_top_k]
    scores, labels, anchors = scores[order], labels[order], anchors[order]
    boxes = found.boxes[anchors]
    if found.centred:
        centres, reach = boxes[:, :2], boxes[:, 2:] * np.float32(0.5)
        boxes = np.hstack([centres - reach, centres + reach])

    kept = np.arange(len(scores))
    if nms.method == "hard":
        kept = kept[survivors(boxes, labels, nms)]
    elif nms.method == "matrix":
        scores = scores * decays(boxes, labels, nms)
        kept = kept[scores > np.float32(nms.post_threshold)]
    kept = kept[np.lexsort((anchors[kept], labels[kept], -scores[kept]))]
    if nms.keep_top_k >= 0:
        kept = kept[: nms.keep_top_k]
    if nms.group_by_class:
        kept = kept[np.argsort(labels[kept], kind="mergesort")]
    return boxes[kept], scores[kept], labels[kept]
