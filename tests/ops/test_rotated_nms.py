from dataclasses import replace

import numpy as np
import pytest
from support.nms_cases import assert_same_kept, random_candidates

from deployrt.ops.instances.points import rotated_corners
from deployrt.ops.nms import cpu, reference
from deployrt.ops.nms.candidates import Candidates
from deployrt.ops.nms.mapping import BoxMapping
from deployrt.ops.nms.settings import NmsSettings

JUDGES = pytest.mark.parametrize("nms", [cpu.nms, cpu.numpy_nms, reference.nms])


def turned(seed, anchors=300):
    candidates = random_candidates(seed, "yolov8", 3, anchors)
    angles = np.random.default_rng(seed).uniform(-1, 3, (anchors, 1)).astype(np.float32)
    return candidates, angles, rotated_corners(candidates.boxes, angles[:, 0], BoxMapping())


@pytest.mark.parametrize("kind", [1, 2], ids=["gaussian", "polygon"])
@pytest.mark.parametrize(
    "change",
    [{}, {"agnostic": True}, {"keep_top_k": 5}, {"nms_top_k": 40}, {"iou_threshold": 0.1}],
    ids=str,
)
def test_the_kernel_equals_the_reference(kind, change):
    case, settings = turned(kind), replace(NmsSettings(iou_threshold=0.6, eta=0.99), **change)
    expected = reference.nms(case[0], settings, case[kind])
    assert 0 < len(expected.scores) < (case[0].scores > 0.25).sum()
    assert_same_kept(cpu.nms(case[0], settings, case[kind]), expected)


@JUDGES
def test_a_box_that_went_still_suppresses_only_in_ultralytics_nms(nms):
    boxes = np.float32([[0, 0, 12, 12], [3, 0, 12, 12], [6, 0, 12, 12]])
    chain = Candidates(boxes, np.float32([[0.9, 0.8, 0.7]]), centred=True)
    angles = np.zeros((3, 1), np.float32)
    corners = rotated_corners(boxes, angles[:, 0], BoxMapping())
    assert nms(chain, NmsSettings(), angles).anchors.tolist() == [0]
    assert nms(chain, NmsSettings(), corners).anchors.tolist() == [0, 2]
    # Neighbours are 9 / 12 / 8 apart, which is an IoU of 0.7008. Their polygons' is 0.6.
    for turns, iou in ((angles, 0.7008), (corners, 0.6)):
        assert len(nms(chain, NmsSettings(iou_threshold=iou + 0.001), turns).scores) == 3
        assert len(nms(chain, NmsSettings(iou_threshold=iou - 0.001), turns).scores) < 3


@JUDGES
def test_crossing_and_broken_boxes_stay_and_copies_go(nms):
    boxes = np.float32([[9, 9, 40, 4]] * 3 + [[9, 9, 0, 0], [9, 9, 0, 0], [np.nan, 9, 40, 4]])
    angles = np.float32([[0.8], [-0.8], [0.8], [0], [0], [0]])
    candidates = Candidates(boxes, np.linspace(0.9, 0.4, 6)[None], centred=True)
    for turns in (angles, rotated_corners(boxes, angles[:, 0], BoxMapping())):
        assert nms(candidates, NmsSettings(), turns).anchors.tolist() == [0, 1, 3, 4, 5]


def test_quadrilaterals_are_kept_as_paddle_keeps_them():
    paddle = pytest.importorskip("paddle")
    candidates, _, corners = turned(3)
    scores = np.ascontiguousarray(candidates.scores)
    rows, _, _ = paddle._C_ops.multiclass_nms3(
        paddle.to_tensor(corners[None]),
        paddle.to_tensor(scores[None]),
        None,
        *(0.1, 200, -1, 0.3, False, 1.0, -1),
    )
    settings = NmsSettings("hard", 0.1, 0.3, 200, -1, normalized=False, group_by_class=True)
    kept = cpu.nms(Candidates(corners, scores), settings)
    np.testing.assert_array_equal(np.column_stack([kept.labels, kept.scores, kept.boxes]), rows)
