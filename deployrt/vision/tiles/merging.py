"""One result for a picture, of the results of its tiles."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from deployrt.results.detection import DetectionResult
from deployrt.results.joining import joined
from deployrt.results.masks import InstanceMasks
from deployrt.vision.tiles.sightings import Sightings

WEAKEST = 0.3  # A sighting adds to an object's shape if it has this share of the best score.

_OUTWARDS = np.array([-1, -1, 1, 1])


def merged(
    results: Sequence[DetectionResult], windows: np.ndarray, least_score: float, any_class: bool
) -> DetectionResult:
    """A row for each object that scores above ``least_score``, the best first. It is the object's
    best sighting, which the others complete if a border has cut it."""
    seen = Sightings(results, windows)
    objects = [one for one in seen.objects(any_class) if seen.scores[one[0]] > least_score]
    objects.sort(key=lambda rows: (-seen.scores[rows[0]], rows[0]))
    pieces = [_pieces(seen, np.array(rows)) for rows in objects]
    # Only the rows that are used are taken, since taking a mask unpacks it.
    used = np.sort(np.concatenate([np.empty(0, int), *pieces]))
    found = all_of(seen.take(results, used), windows)
    places = [np.searchsorted(used, rows) for rows in pieces]
    best = found[np.array([rows[0] for rows in places], int)]
    boxes, corners = best.boxes_array.copy(), best.rotated_boxes_array.copy()
    points, masks = best.keypoints_array.copy(), best.instance_masks
    crops = list(masks.crops) if masks else []
    for row in (row for row, rows in enumerate(pieces) if len(rows) > 1):
        parts = found[places[row]]
        boxes[row] = _hull(parts.boxes_array)
        if len(corners):
            corners[row] = _rotated_hull(seen, pieces[row])
        if len(points):
            points[row] = _surest(parts.keypoints_array)
        if masks and (its_masks := parts.instance_masks):
            crops[row], masks.origins[row] = _union(its_masks)
    scores, labels = best.scores_array, best.label_ids_array
    if len(corners):
        return DetectionResult.from_rotated(corners, scores, labels)
    whole = DetectionResult.from_arrays(boxes, scores, labels)
    return (
        best
        if not objects
        else whole.attach(
            masks=masks and InstanceMasks(crops, masks.origins, masks.size, masks.inside),
            keypoints=points if len(points) else None,
        )
    )


def all_of(results: Sequence[DetectionResult], windows: np.ndarray) -> DetectionResult:
    """Every row, in the picture's pixels."""
    _, _, width, height = windows[-1].tolist()
    return joined(results, windows[:, :2].tolist(), (height, width))


def _pieces(seen: Sightings, rows: np.ndarray) -> np.ndarray:
    """Of an object's sightings, those that make its shape."""
    if not seen.is_cut[rows[0]]:
        return rows[:1]
    rows = rows[seen.scores[rows] >= WEAKEST * seen.scores[rows[0]]]
    cut = rows[seen.is_cut[rows]]
    outermost = cut[(seen.boxes[cut] * _OUTWARDS).argmax(axis=0)]
    # The whole picture's box is the coarsest, so it only serves where the pieces leave a side open.
    return rows if seen.cut_sides[outermost].diagonal().any() else cut


def _hull(boxes: np.ndarray) -> np.ndarray:
    return (boxes * _OUTWARDS).max(axis=0) * _OUTWARDS


def _rotated_hull(seen: Sightings, rows: np.ndarray) -> np.ndarray:
    outlines = [seen.outline(row, seen.windows[seen.views[row]]) for row in rows]
    return cv2.boxPoints(cv2.minAreaRect(np.concatenate(outlines))).ravel()


def _surest(keypoints: np.ndarray) -> np.ndarray:
    """Each joint from the piece that scores it best."""
    return keypoints[keypoints[..., 2].argmax(axis=0), range(keypoints.shape[1])]


def _union(masks: InstanceMasks) -> tuple[np.ndarray, np.ndarray]:
    """A crop, and its x and y."""
    ends = masks.origins + np.array([crop.shape[::-1] for crop in masks.crops])
    window = _hull(np.hstack([masks.origins, ends]))
    union = masks.window(0, window.tolist())
    for row in range(1, len(masks)):
        crop, x, y = masks.visible(row)
        left, top = x - window[0], y - window[1]
        union[top : top + crop.shape[0], left : left + crop.shape[1]] |= crop != 0
    return union, window[:2]
