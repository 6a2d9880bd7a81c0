"""Putting the results of an image's parts together."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from deployrt.results.detection import DetectionResult
from deployrt.results.masks import InstanceMasks


def joined(
    parts: Sequence[DetectionResult], origins: Sequence[Sequence[int]], size: tuple[int, int]
) -> DetectionResult:
    """All rows of one model's results, each part moved by its x and y into an image of ``size``
    (height, width). There is at least one part."""
    shifts = np.repeat(np.reshape(origins, (-1, 2)), [len(part) for part in parts], axis=0)
    held = [part._held() for part in parts]
    columns = {name: np.concatenate([one[name] for one in held]) for name in held[0]}
    for name in columns.keys() & {"boxes", "rotated_boxes"}:
        columns[name] += np.tile(shifts, columns[name].shape[1] // 2)
    if "keypoints" in columns:
        columns["keypoints"][..., :2] += shifts[:, None]
    whole = DetectionResult()
    whole._arrays, whole.names = columns, parts[0].names
    sets = [masks for part in parts if (masks := part.instance_masks) is not None]
    if sets:
        pieces = [masks.visible(row) for masks in sets for row in range(len(masks))]
        corners = np.reshape([piece[1:] for piece in pieces], (-1, 2)) + shifts
        whole.attach(masks=InstanceMasks([one[0] for one in pieces], corners, size, sets[0].inside))
    return whole
