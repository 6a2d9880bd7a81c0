from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.device_kernels import device_nms, prepared_nms

from deployrt.errors import BackendError
from deployrt.ops.nms import cpu, reference
from deployrt.ops.nms.candidates import view_candidates
from deployrt.ops.nms.mapping import BoxMapping
from deployrt.ops.nms.settings import NmsSettings

LAYOUTS = ["boxes_scores", "boxes_then_scores", "yolov5", "yolov8"]


def random_head(layout, anchors, classes, batch=1, seed=0, field=100, coarse=False):
    """``coarse`` numbers make ties, equal boxes, and boxes with no area."""
    rng = np.random.default_rng(seed)
    start = rng.uniform(0, field, (batch, anchors, 2))
    size = rng.uniform(-1, 30, (batch, anchors, 2))
    scores, objectness = rng.random((batch, anchors, classes)), rng.random((batch, anchors, 1))
    if coarse:
        start, size = np.round(start / 10) * 10, np.round(size / 10) * 10
        scores, objectness = scores.round(1), objectness.round(1)
    outputs = {
        "boxes_scores": [np.dstack([start, start + size]), scores.transpose(0, 2, 1)],
        "boxes_then_scores": [np.dstack([start, start + size, scores])],
        "yolov5": [np.dstack([start, size, objectness, scores])],
        "yolov8": [np.dstack([start, size, scores]).transpose(0, 2, 1)],
    }[layout]
    return [np.ascontiguousarray(output, np.float32) for output in outputs]


def assert_exact(driver, layout, outputs, nms, judge=reference, mapping=None):
    # The second run shows whether the first left anything behind.
    for image, rows in enumerate(device_nms(driver, layout, outputs, nms, mapping, runs=2)):
        kept = judge.nms(view_candidates(layout, outputs, image), nms)
        np.testing.assert_array_equal(rows[2], kept.labels)
        np.testing.assert_array_equal(rows[1], kept.scores)
        np.testing.assert_array_equal(rows[0], (mapping or BoxMapping()).apply(kept.boxes))
    return len(kept.scores)


any_settings = st.builds(
    NmsSettings,
    method=st.sampled_from(["hard", "hard", "matrix", "none"]),
    score_threshold=st.sampled_from([-1.0, 0.0, 0.3, 0.5, 1.0]),
    iou_threshold=st.sampled_from([0.0, 0.25, 0.5, 0.9, 1.0]),
    nms_top_k=st.sampled_from([-1, -1, 0, 1, 70]),
    keep_top_k=st.sampled_from([-1, 300, 0, 1, 20]),
    normalized=st.booleans(),
    eta=st.sampled_from([1.0, 1.0, 0.9]),
    background_label=st.integers(-1, 1),
    multi_label=st.booleans(),
    group_by_class=st.booleans(),
    post_threshold=st.sampled_from([0.0, 0.2]),
    gaussian=st.booleans(),
    agnostic=st.booleans(),
)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    nms=any_settings,
    layout=st.sampled_from(LAYOUTS),
    anchors=st.sampled_from([200, 1, 2, 63, 64, 65, 300]),
    classes=st.integers(1, 4),
    batch=st.integers(1, 2),
    coarse=st.booleans(),
    seed=st.integers(0, 99),
)
def test_equals_the_reference(driver, nms, layout, anchors, classes, batch, coarse, seed):
    outputs = random_head(layout, anchors, classes, batch, seed, coarse=coarse)
    assert_exact(driver, layout, outputs, nms)


@pytest.mark.parametrize("method", ["hard", "matrix", "none"])
@pytest.mark.parametrize("coarse", [False, True])
@pytest.mark.parametrize(("nms_top_k", "keep_top_k"), [(1000, 300), (10000, 2000), (-1, -1)])
def test_no_list_has_a_limit(driver, method, coarse, nms_top_k, keep_top_k):
    nms = NmsSettings(method, -1.0, 0.5, nms_top_k, keep_top_k, group_by_class=True)
    outputs = random_head("boxes_scores", 4500, 2, field=900, coarse=coarse)
    kept = assert_exact(driver, "boxes_scores", outputs, nms, judge=cpu)
    assert kept == keep_top_k or kept > 4096


@pytest.mark.parametrize(("method", "anchors"), [("hard", 8400), ("matrix", 22743)])
@pytest.mark.gpu
def test_every_score_of_a_full_size_head_passes(driver, method, anchors):
    if driver.name == "emulated":
        pytest.skip("needs a GPU: too slow to emulate")
    nms = NmsSettings(method, 0.0, 0.7, keep_top_k=300, normalized=False, post_threshold=0.01)
    outputs = random_head("boxes_scores", anchors, 80, field=600)
    assert assert_exact(driver, "boxes_scores", outputs, nms, judge=cpu) == 300


@pytest.mark.parametrize("method", ["hard", "matrix"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_result_is_exact_whether_or_not_the_shortlist_is_enough(driver, method, layout):
    scattered = random_head(layout, 1500, 3, field=3000)
    crowded = [output.copy() for output in scattered]
    candidates = view_candidates(layout, crowded, 0)
    candidates.boxes[:1200] = (10, 10, 30, 30)  # The best ones suppress each other.
    candidates.scores[:, 1200:] *= 0.1
    nms = NmsSettings(method, 0.01, 0.2, keep_top_k=100, post_threshold=0.001)
    launches = []
    for outputs in (scattered, crowded):
        with prepared_nms(driver, layout, outputs, nms) as (_, enqueue, owner):
            enqueue()
            with mock.patch.object(owner, "enqueue", wraps=owner.enqueue) as again:
                owner.collect(1)
            launches.append(again.call_count)
    assert launches == [0, 1]
    batch = [
        np.concatenate([one, other, one]) for one, other in zip(scattered, crowded, strict=True)
    ]
    assert assert_exact(driver, layout, batch, nms, judge=cpu) == 100


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    nms=any_settings,
    layout=st.sampled_from(LAYOUTS),
    field=st.sampled_from([1, 30, 300]),
    scale=st.sampled_from([1, 1, 1e-6, 50]),  # The outer ones leave the histogram's range.
    coarse=st.booleans(),
)
def test_more_candidates_than_the_shortlist(driver, nms, layout, field, scale, coarse):
    outputs = random_head(layout, 1200, 3, field=field, coarse=coarse)
    view_candidates(layout, outputs, 0).scores[:] *= scale
    nms = replace(nms, eta=1.0, keep_top_k=min(abs(nms.keep_top_k), 100))
    assert_exact(driver, layout, outputs, nms, judge=cpu)


@pytest.mark.parametrize("multi_label", [False, True])
def test_more_classes_than_are_read_at_once(driver, multi_label):
    nms = NmsSettings(background_label=17, multi_label=multi_label)
    assert assert_exact(driver, "yolov5", random_head("yolov5", 70, 35), nms)


def test_equal_scores_are_ranked_by_class_and_anchor(driver):
    boxes, scores = random_head("boxes_scores", 3000, 2, field=5000)
    assert assert_exact(driver, "boxes_scores", [boxes, scores * 0 + 0.5], NmsSettings()) == 300


def test_matrix_nms_decays_instead_of_removing(driver):
    boxes = np.array([[[0, 0, 10, 10], [0, 0, 10, 6]]], np.float32)
    scores = np.array([[[0.9, 0.8]]], np.float32)
    (rows,) = device_nms(driver, "boxes_scores", [boxes, scores], NmsSettings("matrix"))
    assert rows[1] == pytest.approx([0.9, 0.32])


def test_fp16_outputs_are_mapped_to_the_image(driver):
    outputs = [output.astype(np.float16) for output in random_head("yolov5", 500, 3, batch=2)]
    mapping = BoxMapping((12, 3), (0.3, 0.7), (200, 90))
    assert assert_exact(driver, "yolov5", outputs, NmsSettings(), mapping=mapping)


def test_wild_boxes_are_ranked_like_any_other(driver):
    boxes, scores = random_head("boxes_scores", 200, 2)
    boxes[0, ::7, 2], boxes[0, ::11, 1], boxes[0, ::13] = np.inf, np.nan, 1e30
    for method in ("hard", "matrix"):
        assert assert_exact(
            driver, "boxes_scores", [boxes, scores], replace(NmsSettings(), method=method)
        )


def test_nan_scores_are_an_error(driver):
    outputs = random_head("yolov8", 100, 3)
    outputs[0][0, 5, 17] = np.nan
    with pytest.raises(BackendError, match="NaN"):
        device_nms(driver, "yolov8", outputs, NmsSettings())
