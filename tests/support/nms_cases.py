"""Random NMS problems, with the ties, copies and broken values on which kernels disagree."""

import numpy as np
from hypothesis import strategies as st

from deployrt.ops.nms.candidates import view_candidates
from deployrt.ops.nms.settings import NmsSettings

LAYOUTS = ("boxes_scores", "boxes_then_scores", "yolov5", "yolov8")
BROKEN = np.float32([np.nan, np.inf, -np.inf, -0.0, 0.0, -1.0, 3e38, 1e-42, 2.0])

nms_settings = st.builds(
    NmsSettings,
    method=st.sampled_from(["hard", "matrix", "none"]),
    score_threshold=st.sampled_from([0.01, 0.25, 0.0, 0.5, -2.0]),
    iou_threshold=st.sampled_from([0.5, 0.7, 0.25, 0.0, 1.0, -0.5]),
    nms_top_k=st.sampled_from([-1, 1000, 20, 3, 0]),
    keep_top_k=st.sampled_from([100, -1, 10, 1, 2**31 - 1, 0]),
    normalized=st.booleans(),
    eta=st.sampled_from([1.0, 0.9, 0.3]),
    background_label=st.sampled_from([-1, 0, 2, 99]),
    multi_label=st.booleans(),
    group_by_class=st.booleans(),
    post_threshold=st.sampled_from([0.0, 0.2, -1.0]),
    gaussian=st.booleans(),
    agnostic=st.booleans(),
    gaussian_sigma=st.sampled_from([2.0, 0.5, -1.0]),
)


def random_boxes(random, anchors, coarse=False):
    """Corners. Coarse ones lie on a grid, so many touch, repeat or have no area."""
    parts = random.integers(0, 4, (anchors, 4)) if coarse else random.random((anchors, 4)) * 60
    return np.float32(np.hstack([parts[:, :2], parts[:, :2] + parts[:, 2:]]))


def random_candidates(seed, layout, classes, anchors, coarse=False, broken=False):
    random = np.random.default_rng(seed)
    boxes = random_boxes(random, anchors, coarse)
    scores = random.random((anchors, classes + 1), np.float32)
    if coarse:
        scores = np.round(scores * 4) / 4
    if broken:
        for array in (boxes, scores):
            spoiled = random.random(array.shape) < 0.05
            array[spoiled] = random.choice(BROKEN, spoiled.sum())
    outputs = {
        "boxes_scores": [boxes, scores[:, 1:].T],
        "boxes_then_scores": [np.hstack([boxes, scores[:, 1:]])],
        "yolov5": [np.hstack([boxes, scores])],
        "yolov8": [np.hstack([boxes, scores[:, 1:]]).T],
    }[layout]
    return view_candidates(layout, [np.ascontiguousarray(one)[None] for one in outputs], 0)


@st.composite
def nms_candidates(draw):
    candidates = random_candidates(
        seed=draw(st.integers(0, 2**16)),
        layout=draw(st.sampled_from(LAYOUTS)),
        classes=draw(st.sampled_from([3, 1, 7, 0])),
        anchors=draw(st.sampled_from([70, 33, 150, 2, 1, 0])),
        coarse=draw(st.booleans()),
        broken=draw(st.booleans()),
    )
    step = draw(st.sampled_from([1, -1, 2]))
    boxes, scores, objectness, centred = candidates
    objectness = None if objectness is None else objectness[::step]
    return type(candidates)(boxes[::step], scores[:, ::step], objectness, centred)


def assert_same_kept(actual, expected):
    for name, ours, theirs in zip(expected._fields, actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, err_msg=name, strict=True)
