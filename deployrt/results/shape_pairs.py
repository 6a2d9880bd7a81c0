"""Whether two backends' detections of one box also have the same mask, keypoints and corners."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from deployrt.results.agreement import Tolerance
from deployrt.results.columns import Columns
from deployrt.results.masks import InstanceMasks

_POINT_SLACK = 2  # Joints and corners add errors of their own to their box's.
_STRAY_PIXELS = 4


def shapes_alike(
    ours: Columns, theirs: Columns, tolerance: Tolerance
) -> Callable[[int, int], bool]:
    """The test for a row of each."""
    masks = ours.instance_masks, theirs.instance_masks
    joints = ours.keypoints_array, theirs.keypoints_array
    corners = ours.rotated_boxes_array, theirs.rotated_boxes_array
    pixels = _POINT_SLACK * tolerance.pixels
    same_columns = bool(masks[0]) == bool(masks[1]) and all(
        a[:1].shape == b[:1].shape for a, b in (joints, corners)
    )

    def alike(row: int, other: int) -> bool:
        if not same_columns:
            return False
        if len(joints[0]):
            limits = [pixels, pixels, _POINT_SLACK * tolerance.score]
            if not (np.abs(joints[0][row] - joints[1][other]) <= limits).all():
                return False
        if len(corners[0]):  # Either may start at any corner.
            gaps = np.abs(corners[0][row].reshape(4, 1, 2) - corners[1][other].reshape(4, 2))
            if not gaps.max(axis=2).min(axis=1).max() <= pixels:
                return False
        if masks[0] and masks[1]:
            return _masks_alike(masks[0], row, masks[1], other, tolerance.pixels)
        return True

    return alike


def _masks_alike(
    ours: InstanceMasks, row: int, theirs: InstanceMasks, other: int, pixels: float
) -> bool:
    """The edge may move by ``pixels`` on average, as long as half of the area is shared."""
    pieces = ours.visible(row), theirs.visible(other)
    ends = np.array([[x, y, x + crop.shape[1], y + crop.shape[0]] for crop, x, y in pieces])
    window = [*ends[:, :2].min(axis=0) - 1, *ends[:, 2:].max(axis=0) + 1]
    found, expected = ours.window(row, window), theirs.window(other, window)
    edge = sum(np.count_nonzero(np.diff(expected, axis=axis)) for axis in (0, 1))
    allowed = min(pixels * edge, np.count_nonzero(found | expected) / 2)
    return bool(np.count_nonzero(found ^ expected) <= allowed + _STRAY_PIXELS)
