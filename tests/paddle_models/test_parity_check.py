"""The parity check must fail where it should."""

from dataclasses import replace

import numpy as np
import pytest
from support.parity import assert_parity, compare

from deployrt.ops.nms.settings import NmsSettings

NMS = NmsSettings(score_threshold=0.1, iou_threshold=0.5, keep_top_k=10)
ROWS = np.array([[0, 0.9, 0, 0, 100, 100], [1, 0.5, 10, 10, 50, 50], [1, 0.3, 60, 60, 90, 90]])


def with_row(*row):
    return np.vstack([ROWS, row])


def test_order_and_small_errors_do_not_matter():
    assert assert_parity(np.add(ROWS[::-1], [0, 0.001, 0.4, 0, 0, 0]), ROWS, NMS).matched == 3


@pytest.mark.parametrize(
    "actual",
    [
        np.add(ROWS, [1, 0, 0, 0, 0, 0]),
        np.add(ROWS, [0, 0.003, 0, 0, 0, 0]),
        np.add(ROWS, [0, 0, 0, 0, 0.6, 0]),
        ROWS * [1, 1, np.nan, 1, 1, 1],
        ROWS[:2],
        ROWS[:0],
        with_row(*ROWS[0]),
        with_row(0, 0.8, 0, 0, 100, 60),
        with_row(0, 0.8, 0, 0, 100, 40),
    ],
)
def test_real_differences_fail(actual):
    with pytest.raises(AssertionError):
        assert_parity(actual, ROWS, NMS)


def test_a_lone_box_that_moved_is_not_taken_for_a_tie():
    assert compare(np.add(ROWS, [[0, 0, 3, 0, 0, 0], [0] * 6, [0] * 6]), ROWS, NMS).problems


@pytest.mark.parametrize(
    ("row", "nms"),
    [
        ((2, 0.101, 0, 0, 9, 9), NMS),
        ((2, 0.301, 0, 0, 9, 9), replace(NMS, keep_top_k=3)),
        ((0, 0.8, 0, 0, 100, 50), NMS),
    ],
    ids=["score", "keep_top_k", "IoU"],
)
def test_rows_at_an_edge_are_excused(row, nms):
    assert assert_parity(with_row(*row), ROWS, nms).at_an_edge == 1
