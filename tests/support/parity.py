"""Compares detections with Paddle's own, as stored in ``expected.npz``. Needs only NumPy.

Rows are class, score, x1, y1, x2, y2. Every row on either side needs a partner on the other,
unless an error within the tolerances could have put it on the other side of a threshold.
"""

import json
from dataclasses import dataclass

import numpy as np

FP16_TOLERANCE = {"score_tolerance": 0.02, "box_tolerance": 2.0}

FP32_SCORE_TOLERANCE = 0.002


@dataclass(frozen=True)
class Parity:
    matched: int
    at_an_edge: int  # Rows without a partner that a threshold explains.
    score_error: float  # The largest among the matched rows.
    box_error: float
    problems: tuple  # One line for each row that nothing explains.


def expected_rows(npz_file, key):
    """One array of rows for each image under ``key``: an image's stem, or "batch2"."""
    with np.load(npz_file) as expected:
        return np.split(expected[f"{key}/out0"], np.cumsum(expected[f"{key}/out1"])[:-1])


def expected_by_stem(folder):
    """A test model's rows for each image, from its ``expected.npz`` or ``expected.json``."""
    if (folder / "expected.npz").exists():
        with np.load(folder / "expected.npz") as stored:
            stems = sorted({key.partition("/")[0] for key in stored} - {"batch2"})
        return {stem: expected_rows(folder / "expected.npz", stem)[0] for stem in stems}
    detections = json.loads((folder / "expected.json").read_text())["detections"]
    return {s: np.reshape(rows, (-1, 6))[:, [5, 4, 0, 1, 2, 3]] for s, rows in detections.items()}


def rows_of(result):
    """The rows of a DetectionResult. Rows are returned as they are."""
    if isinstance(result, np.ndarray):
        return result.astype(np.float64).reshape(-1, 6)
    columns = result.label_ids_array, result.scores_array, result.boxes_array
    return np.column_stack(columns).astype(np.float64)


def compare(actual, expected, nms, score_tolerance=FP32_SCORE_TOLERANCE, box_tolerance=0.5):
    """``nms`` is the NmsSettings that both sides were made with."""
    actual, expected = rows_of(actual), rows_of(expected)
    score_errors = np.abs(actual[:, None, 1] - expected[None, :, 1])
    box_errors = np.abs(actual[:, None, 2:] - expected[None, :, 2:]).max(axis=2)
    close = actual[:, None, 0] == expected[None, :, 0]
    close &= (score_errors <= score_tolerance) & (box_errors <= box_tolerance)

    pairs, lone = [], (set(range(len(actual))), set(range(len(expected))))
    distance = score_errors / score_tolerance + box_errors / box_tolerance
    for ours, theirs in sorted(np.argwhere(close).tolist(), key=lambda pair: distance[tuple(pair)]):
        if ours in lone[0] and theirs in lone[1]:
            pairs.append((ours, theirs))
            lone[0].remove(ours)
            lone[1].remove(theirs)

    edges = _Edges(nms, score_tolerance, box_tolerance)
    unexplained = edges.unexplained((actual, expected), lone)
    return Parity(
        matched=len(pairs),
        at_an_edge=len(lone[0]) + len(lone[1]) - len(unexplained),
        score_error=max((float(score_errors[pair]) for pair in pairs), default=0.0),
        box_error=max((float(box_errors[pair]) for pair in pairs), default=0.0),
        problems=tuple(
            f"{('unexpected', 'missing')[side]}: {np.round((actual, expected)[side][row], 4)}"
            for side, row in unexplained
        ),
    )


def assert_parity(
    actual,
    expected,
    nms,
    score_tolerance=FP32_SCORE_TOLERANCE,
    box_tolerance=0.5,
    max_edge_share=0.05,
):
    """Also fails if more than ``max_edge_share`` of all rows (and over two) need an excuse."""
    parity = compare(actual, expected, nms, score_tolerance, box_tolerance)
    assert not parity.problems, (
        f"{len(parity.problems)} rows differ and {parity.matched} match:\n"
        + "\n".join(parity.problems[:10])
    )
    allowed = max(2, max_edge_share * (2 * parity.matched + parity.at_an_edge))
    assert parity.at_an_edge <= allowed, f"too many rows lie at a threshold's edge: {parity}"
    return parity


class _Edges:
    def __init__(self, nms, score_tolerance, box_tolerance):
        self.nms, self.score_tolerance, self.box_tolerance = nms, score_tolerance, box_tolerance

    def unexplained(self, sides, lone):
        """(side, row) of the rows without a partner that lie at no edge."""
        waiting = [(side, row) for side in (0, 1) for row in sorted(lone[side])]
        excused = (set(), set())
        while True:  # A row that changes sides may suppress others, or push them off the end.
            found = [
                (side, row)
                for side, row in waiting
                if self._explains(
                    sides[side][row], sides[1 - side], lone[1 - side], excused[1 - side]
                )
            ]
            if not found:
                return waiting
            for side, row in found:
                excused[side].add(row)
                waiting.remove((side, row))

    def _explains(self, row, others, others_lone, others_excused):
        nms, score, slack = self.nms, row[1], self.score_tolerance
        floor = max(nms.score_threshold, nms.post_threshold if nms.method == "matrix" else -np.inf)
        if abs(score - floor) <= slack:
            return True
        if 0 < nms.keep_top_k == len(others) and score <= others[:, 1].min() + slack:
            return True
        if nms.method != "hard":
            return False
        for index in np.flatnonzero((others[:, 0] == row[0]) & (others[:, 1] >= score - slack)):
            least, most = self._iou_range(row[2:], others[index, 2:])
            # Two overlapping boxes of all but equal score may be visited in either order.
            # A box in the wrong place looks the same, so FP32 results get no such excuse.
            is_tie = index in others_lone and abs(others[index, 1] - score) <= slack
            swapped = is_tie and slack > FP32_SCORE_TOLERANCE
            in_doubt = least <= nms.iou_threshold or swapped or index in others_excused
            if most > nms.iou_threshold and in_doubt:
                return True
        return False

    def _iou_range(self, box, other):
        """The IoU with the overlap narrower, and wider, by the box tolerance."""
        extra = 0 if self.nms.normalized else 1
        overlap = np.minimum(box[2:], other[2:]) - np.maximum(box[:2], other[:2]) + extra
        areas = sum(np.prod(each[2:] - each[:2] + extra) for each in (box, other))
        shared = [np.prod(np.maximum(overlap + way * self.box_tolerance, 0)) for way in (-1, 1)]
        return [each / max(areas - each, 1e-9) for each in shared]
