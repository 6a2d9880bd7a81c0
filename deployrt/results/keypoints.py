"""The joints of the people in an image."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from deployrt.errors import InputError
from deployrt.ops.image import values
from deployrt.results.agreement import Agreement, Tolerance
from deployrt.results.base import Classes, MinScore, Summary
from deployrt.results.common import ResultBase
from deployrt.results.detection import DetectionResult
from deployrt.results.names import selected

_FAINT = 0.2  # A heat map with no higher peak is too flat to say where the joint is.
_SLACK = 2  # Times the tolerances for boxes.


class KeyPointDetectionResult(ResultBase):
    """``keypoints_array`` has them all. FastDeploy's lists, which are flat over the people, are
    made when they are first read, and from then on they count."""

    names: Sequence[str] = ()

    def __init__(self) -> None:
        self.num_joints = -1  # As long as there is nobody.
        self._joints: np.ndarray = np.empty((0, 0, 3), np.float32)
        self._people: np.ndarray | None = None

    @classmethod
    def from_arrays(
        cls, keypoints: np.ndarray, people: np.ndarray | None = None
    ) -> KeyPointDetectionResult:
        """From float32 [K, J, 3], and a detector's rows of x1, y1, x2, y2 and score. No copy."""
        result = cls()
        result._joints, result._people = keypoints, people
        result.num_joints = keypoints.shape[1] if len(keypoints) else -1
        return result

    @cached_property
    def keypoints(self) -> list[list[float]]:
        return self._joints[..., :2].reshape(-1, 2).tolist()

    @cached_property
    def scores(self) -> list[float]:
        return self._joints[..., 2].ravel().tolist()

    @property
    def keypoints_array(self) -> np.ndarray:
        """float32 [K, J, 3]: x and y in the image's pixels, and the score."""
        if not {"keypoints", "scores"} & vars(self).keys():
            return self._joints
        if not (len(self.keypoints) or len(self.scores)):
            return self._joints[:0]
        try:
            rows = np.column_stack([np.reshape(self.keypoints, (len(self.scores), 2)), self.scores])
            return rows.astype(np.float32).reshape(-1, self.num_joints, 3)
        except (TypeError, ValueError):
            raise InputError(
                f"The result has {len(self.keypoints)} keypoints and {len(self.scores)} scores, "
                f"which are not pairs of x and y for people of {self.num_joints} joints"
            ) from None

    def to_detections(self) -> DetectionResult:
        """A row for each person, with the joints. Its box and score are the detector's, or with
        no detector the joints' extent and mean score."""
        return self._from_same_image(self._boxes().attach(keypoints=self.keypoints_array.copy()))

    def _boxes(self) -> DetectionResult:
        joints, people = self.keypoints_array, self._people
        if people is None or len(people) != len(joints):
            rows = [[*one.min(0)[:2], *one.max(0)[:2], one[:, 2].mean()] for one in joints]
            people = np.array(rows, np.float32).reshape(-1, 5)
        labels = np.zeros(len(joints), np.int32)
        found = DetectionResult.from_arrays(people[:, :4].copy(), people[:, 4].copy(), labels)
        found.names = self.names
        return found

    def filter(
        self, min_score: MinScore | None = None, classes: Classes | None = None
    ) -> KeyPointDetectionResult:
        """The people whose score in ``to_detections`` is at least ``min_score``."""
        rows = self.to_detections()
        keep = selected(rows.scores_array, rows.label_ids_array, self.names, min_score, classes)
        people = np.column_stack([rows.boxes_array, rows.scores_array])
        part = type(self).from_arrays(self.keypoints_array[keep], people[keep])
        part.names = self.names
        return self._from_same_image(part)

    def to_dict(self, tidy: bool = False) -> dict[str, Any]:
        """That of ``to_detections``, so all models of poses give the same JSON."""
        return self.to_detections().to_dict(tidy)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return self.to_detections().to_arrays()

    def _table(self) -> dict[str, Any]:
        return self.to_detections()._table()

    def summary(self) -> Summary:
        return self.to_detections().summary()

    def plot(self, image: Any = None, *, tags: bool = True) -> np.ndarray:
        """A BGR copy of the image with each person's box and skeleton."""
        return self.to_detections().plot(image, tags=tags)

    def compare(
        self,
        reference: KeyPointDetectionResult,
        tolerance: Tolerance,
        loose: tuple[KeyPointDetectionResult, KeyPointDetectionResult],
    ) -> Agreement:
        """People are paired by their boxes. A joint that lies elsewhere with the same score is a
        close call between two peaks, or if it is faint, no difference."""
        ours, theirs, tally = self.keypoints_array, reference.keypoints_array, Agreement()
        if self._people is not None and reference._people is not None:
            found, expected, *others = (one._boxes() for one in (self, reference, *loose))
            tally = found.compare(expected, tolerance, (others[0], others[1]))
            if not (len(ours) and len(theirs)):
                return tally
            gaps = np.abs(found.boxes_array[:, None] - expected.boxes_array).max(axis=2)
            paired = gaps.min(axis=1) <= tolerance.pixels
            ours, theirs = ours[paired], theirs[gaps.argmin(axis=1)[paired]]
        if ours.shape != theirs.shape:
            return Agreement(len(theirs), missing=len(theirs), extra=len(ours))
        differences = np.abs(ours - theirs).reshape(-1, 3)
        is_clear = theirs[..., 2].ravel() > _FAINT
        moved = differences[is_clear, :2].max(axis=1) > _SLACK * tolerance.pixels
        joints = Agreement(
            len(differences),
            beyond_tolerance=int((differences[:, 2] > _SLACK * tolerance.score).sum()),
            close_calls=int(moved.sum()),
            score_difference=float(differences[:, 2].max(initial=0)),
        )
        tally.merge(joints)
        return tally

    def __len__(self) -> int:
        """The number of people."""
        return len(self.keypoints_array)

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, KeyPointDetectionResult):
            return NotImplemented
        return self.to_detections() == other.to_detections()

    def __repr__(self) -> str:
        joints = self.keypoints_array.reshape(-1, 3).tolist()
        rows = "".join(f"{x:f},{y:f}, {score:f}\n" for x, y, score in joints)
        return f"KeyPointDetectionResult: [x, y, conf]\n{rows}num_joints:{self.num_joints}\n"


def vis_keypoint_detection(
    im_data: Any, keypoint_det_result: KeyPointDetectionResult, conf_threshold: float = 0.5
) -> np.ndarray:
    """A BGR copy of the image with the joints that score at least ``conf_threshold``, and the
    limbs between them."""
    from deployrt.results.drawing import Pen, canvas_of
    from deployrt.results.skeletons import draw_skeletons

    if not isinstance(keypoint_det_result, KeyPointDetectionResult | DetectionResult):
        raise InputError(
            f"Expected one result with keypoints to draw, not {type(keypoint_det_result).__name__}"
        )
    canvas, least = canvas_of(im_data), values.triple("conf_threshold", conf_threshold)[0]
    draw_skeletons(canvas, keypoint_det_result.keypoints_array, Pen.suiting(canvas), least)
    return canvas
