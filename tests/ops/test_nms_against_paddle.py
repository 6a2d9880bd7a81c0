"""The reference NMS gives what Paddle's own operators give."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.nms_cases import random_boxes

from deployrt.ops.nms import reference
from deployrt.ops.nms.candidates import Candidates
from deployrt.ops.nms.settings import NmsSettings

COMMON = {
    "score_threshold": st.sampled_from([0.01, 0.5]),
    "nms_top_k": st.sampled_from([-1, 1000, 12]),
    "keep_top_k": st.sampled_from([-1, 100, 9]),
    "normalized": st.booleans(),
    "background_label": st.sampled_from([-1, 0, 2]),
}
hard = st.builds(
    NmsSettings,
    iou_threshold=st.sampled_from([0.5, 0.7, 0.25]),
    eta=st.sampled_from([1.0, 0.9]),
    group_by_class=st.just(True),
    **COMMON,
)
matrix = st.builds(
    NmsSettings,
    method=st.just("matrix"),
    post_threshold=st.sampled_from([0.01, 0.3]),
    gaussian=st.booleans(),
    gaussian_sigma=st.sampled_from([2.0, 0.5]),
    **COMMON,
)


@pytest.fixture(scope="module")
def paddle():
    return pytest.importorskip("paddle")


def problem(seed, coarse):
    random = np.random.default_rng(seed)
    return Candidates(random_boxes(random, 60, coarse), random.random((4, 60), np.float32))


def assert_matches(kept, rows, anchors):
    rows = rows.numpy().reshape(-1, 6)
    assert kept.labels.tolist() == rows[:, 0].tolist()
    assert kept.anchors.tolist() == anchors.numpy().ravel().tolist()
    np.testing.assert_array_equal(kept.boxes, rows[:, 2:])
    np.testing.assert_allclose(kept.scores, rows[:, 1], rtol=1e-6)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(seed=st.integers(0, 999), coarse=st.booleans(), chosen=hard)
def test_hard_nms(paddle, seed, coarse, chosen):
    candidates = problem(seed, coarse)
    rows, anchors, _ = paddle._C_ops.multiclass_nms3(
        paddle.to_tensor(candidates.boxes[None]),
        paddle.to_tensor(candidates.scores[None]),
        None,
        chosen.score_threshold,
        chosen.nms_top_k,
        chosen.keep_top_k,
        chosen.iou_threshold,
        chosen.normalized,
        chosen.eta,
        chosen.background_label,
    )
    assert_matches(reference.nms(candidates, chosen), rows, anchors)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(seed=st.integers(0, 999), coarse=st.booleans(), chosen=matrix)
def test_matrix_nms(paddle, seed, coarse, chosen):
    candidates = problem(seed, coarse)
    rows, _, anchors = paddle.vision.ops.matrix_nms(
        paddle.to_tensor(candidates.boxes[None]),
        paddle.to_tensor(candidates.scores[None]),
        score_threshold=chosen.score_threshold,
        post_threshold=chosen.post_threshold,
        nms_top_k=chosen.nms_top_k,
        keep_top_k=chosen.keep_top_k,
        use_gaussian=chosen.gaussian,
        gaussian_sigma=chosen.gaussian_sigma,
        background_label=chosen.background_label,
        normalized=chosen.normalized,
        return_index=True,
    )
    assert_matches(reference.nms(candidates, chosen), rows, anchors)
