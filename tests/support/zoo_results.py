"""Comparing each kind of result with what the zoo expects."""

from typing import NamedTuple

import numpy as np
from support.parity import FP16_TOLERANCE, rows_of


class Limits(NamedTuple):
    score: float
    pixels: float
    classes: float = 1e-4  # Of a classifier's scores.
    share: float = 1.0  # Of the rows, and of the keypoints, that must agree.
    mean_overlap: float = 0.98  # Of masks.
    least_overlap: float = 0.0
    labels: float = 0.998  # The share of a label map that must agree.


PADDLE_LIMITS = Limits(0.002, 0.5, least_overlap=0.98)
TORCH_LIMITS = Limits(1e-4, 0.01)  # A few of its masks hold under 100 pixels.
# Random weights leave close calls that TF32 and FP16 tip over.
GPU_LIMITS = Limits(*FP16_TOLERANCE.values(), 0.02, share=0.95, mean_overlap=0.9, labels=0.99)


def assert_expected(result, expected, case, limits):
    if "rows" in expected:
        _check_rows(result, expected, case["floor"], limits)
    elif "label_map" in expected:
        assert tuple(result.shape) == expected["label_map"].shape
        same = result.label_map_array == expected["label_map"]
        assert same.mean() >= limits.labels
    elif "keypoints" in expected:
        _check_points(result.keypoints_array, expected["keypoints"], limits)
    else:
        np.testing.assert_allclose(result.scores, expected["scores"], atol=limits.classes)
        count = 5 if limits.share == 1 else 1
        assert result.label_ids[:count] == expected["label_ids"][:count].tolist()


def _check_rows(result, expected, floor, limits):
    ours, theirs = rows_of(result), expected["rows"]
    gaps = np.abs(ours[:, None] - theirs[None])
    pixels = gaps[..., 2:].max(axis=2)
    if "corners" in expected:
        corners = result.rotated_boxes_array[:, None] - expected["corners"].reshape(1, -1, 8)
        pixels = np.maximum(pixels, np.abs(corners).max(axis=2))
    distance = np.maximum(gaps[..., 1] / limits.score, pixels / limits.pixels)
    distance[gaps[..., 0] > 0] = np.inf
    wanted, given = theirs[:, 1] > floor, ours[:, 1] > floor + limits.score
    assert wanted.any() and given.any()
    for side, rows, nearest in (
        ("missing", theirs[wanted], distance.min(axis=0)[wanted]),
        ("unexpected", ours[given], distance.min(axis=1)[given]),
    ):
        far = nearest > 1
        assert 1 - far.mean() >= limits.share, (
            f"{far.sum()} of {len(rows)} rows are {side}, by {nearest[far][:5].round(1)} times "
            f"the tolerance: {rows[far][:2].round(3).tolist()}"
        )
    matched = np.flatnonzero(wanted & (distance.min(axis=0) <= 1))
    twins = distance.argmin(axis=0)[matched]
    if "keypoints" in expected:
        _check_points(result.keypoints_array[twins], expected["keypoints"][matched], limits)
    if "masks" in expected:
        known = matched < len(expected["masks"])
        masks = result[twins[known]].instance_masks.full()
        _check_masks(masks, expected["masks"][matched[known]], limits)


def _check_points(ours, theirs, limits):
    assert ours.shape == theirs.shape
    gaps = np.abs(ours - theirs)
    near = (gaps <= [limits.pixels, limits.pixels, limits.score]).all(axis=-1)
    assert near.mean() >= limits.share, f"keypoints are off by up to {gaps.max(axis=(0, 1))}"


def _check_masks(ours, packed, limits):
    theirs = np.unpackbits(packed, axis=-1, count=ours.shape[2]).view(bool)
    assert len(ours) and ours.shape == theirs.shape
    unions = [np.count_nonzero(a | b) for a, b in zip(ours, theirs, strict=True)]
    overlaps = [
        np.count_nonzero(a & b) / union if union else 1.0
        for a, b, union in zip(ours, theirs, unions, strict=True)
    ]
    assert np.mean(overlaps) >= limits.mean_overlap, np.round(overlaps, 3)
    assert min(overlaps) >= limits.least_overlap, np.round(overlaps, 3)
