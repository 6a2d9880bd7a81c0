"""ByteTrack (Zhang and others, ECCV 2022), with all tracks in one array."""

from __future__ import annotations

import numpy as np
from lap import lapjv

from deployrt.tracking import motion

LOWEST_SCORE = 0.1  # Run the detector at this: a weak box keeps a track alive.
FRAME_RATE = 30  # That of the filter's noise, and of frames that come with no time.

# A track's rows after those of its motion. Its id is 0 until its doubt is small enough.
_ID, _LABEL, _DOUBT, _SEEN_AT = range(motion.ROWS, motion.ROWS + 4)
_ORIGIN = slice(_SEEN_AT + 1, _SEEN_AT + 5)  # Its first box.
_STRONG = 0.6
_LEAST_FIT, _LEAST_WEAK_OVERLAP, _LEAST_NEW_FIT = 0.2, 0.5, 0.3  # A fit is overlap times score.
_OTHER_CLASS_OVERLAP = 0.6  # Less would let a passer-by take over a parked car's track.
_TWIN_OVERLAP = 0.7  # Two such boxes are one object, whatever their classes.
# A walker moves a tenth of their width in a frame, so after a few their boxes hardly overlap.
_SPARSE_FRAMES, _REACH_IN_A_FRAME, _LEAST_GROWN_OVERLAP = 1.9, 0.1, 0.3
_SMALL_DOUBT, _MOST_FRAMES_IN_DOUBT = 0.02, 6


class ByteTrack:
    """A new track's doubt is the product of 1 - score, so a sure box gets its id sooner."""

    def __init__(self, min_score: float, lost_seconds: float) -> None:
        # In float32, as the scores are, so that a box of just that score is strong.
        self._strong, self._lost_seconds = float(np.float32(min(min_score, _STRONG))), lost_seconds
        self._small_doubt = max((1 - min_score) ** _MOST_FRAMES_IN_DOUBT, _SMALL_DOUBT)
        self._leniency = min(max(2 * min_score, 0.2), 1)  # Or no box of a low score could fit.
        self._tracks = np.zeros((_ORIGIN.stop, 0))
        self._last_id = 0
        self.now: float | None = None
        self.origins: dict[int, list[float]] = {}  # The first boxes of those that just got an id.

    @property
    def ids(self) -> list[int]:
        """Of the tracks that may still come back."""
        return self._tracks[_ID].astype(int).tolist()

    def update(
        self,
        boxes: np.ndarray,
        scores: np.ndarray,
        labels: np.ndarray,
        may_start: np.ndarray,
        seconds: float,
    ) -> np.ndarray:
        """Each box's track id, from 1, or 0 if it has none. ``seconds`` may not fall."""
        is_first, before, self.now = self.now is None, self.now or 0.0, seconds
        frames, (corners, scores) = (seconds - before) * FRAME_RATE, _sound(boxes, scores)
        seen_at = self._tracks[_SEEN_AT]
        may_return = (seen_at >= seconds - self._lost_seconds) & (self._tracks[_ID] > 0)
        tracks = self._tracks = self._tracks.compress((seen_at == before) | may_return, axis=1)
        box_of, is_left = self._matches(corners, scores, labels, frames, before)

        (rows,) = (is_found := box_of >= 0).nonzero()
        if len(taken := box_of[rows]):
            motion.correct(tracks[: motion.ROWS], corners.take(box_of, 1), is_found)
            # The power stands for the frames that were skipped.
            tracks[_DOUBT][rows] *= np.maximum(1 - scores[taken], 0) ** max(frames, 1)
        if len(new := _distinct(corners, scores, is_left & may_start, taken)):
            born = np.zeros((len(tracks), len(new)))
            born[_ORIGIN], born[_DOUBT] = corners.take(new, 1), 0 if is_first else 1 - scores[new]
            motion.begin(born, born[_ORIGIN])
            rows = np.concatenate([rows, tracks.shape[1] + np.arange(len(new))])
            taken, tracks = np.concatenate([taken, new]), np.concatenate([tracks, born], axis=1)
        tracks[_LABEL][rows], tracks[_SEEN_AT][rows] = labels[taken], seconds
        self._tracks = tracks
        self._give_ids()
        ids = np.zeros(len(scores), np.int64)
        ids[taken] = tracks[_ID][rows]
        return ids

    def _matches(
        self,
        corners: np.ndarray,
        scores: np.ndarray,
        labels: np.ndarray,
        frames: float,
        last: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Move the tracks on from the ``last`` frame's time. Gives each one's box or -1, and
        whether each box is strong and left over."""
        tracks = self._tracks
        was_seen, is_strong = tracks[_SEEN_AT] == last, scores >= self._strong
        expected = motion.predict(tracks[: motion.ROWS], frames, was_seen)
        overlaps, is_same_class = _overlaps(expected, corners), tracks[_LABEL, :, None] == labels
        if np.count_nonzero(is_same_class) < is_same_class.size:
            overlaps *= is_same_class | (overlaps >= _OTHER_CLASS_OVERLAP)
        is_old, is_weak = tracks[_ID] > 0, (scores >= LOWEST_SCORE) > is_strong
        fits, box_of = overlaps * scores, np.full(len(is_old), -1)
        _match(fits, _LEAST_FIT * self._leniency, is_old, is_strong, box_of)
        _match(overlaps, _LEAST_WEAK_OVERLAP, is_old & was_seen & (box_of < 0), is_weak, box_of)
        _match(fits, _LEAST_NEW_FIT * self._leniency, ~is_old, is_strong, box_of)
        if frames > _SPARSE_FRAMES and is_strong.any():
            grown = _grown_overlaps(expected, corners, min(frames * _REACH_IN_A_FRAME, 1))
            grown *= is_same_class
            _match(grown, _LEAST_GROWN_OVERLAP, was_seen & (box_of < 0), is_strong, box_of)
        return box_of, is_strong

    def _give_ids(self) -> None:
        tracks, self.origins = self._tracks, {}
        (sure,) = ((tracks[_ID] == 0) & (tracks[_DOUBT] <= self._small_doubt)).nonzero()
        if len(sure):
            self.origins = dict(enumerate(tracks[_ORIGIN, sure].T.tolist(), self._last_id + 1))
            tracks[_ID, sure] = list(self.origins)
            self._last_id += len(sure)


def _sound(boxes: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Corners [4, boxes], and scores by which nothing takes a box with no area or no numbers."""
    corners, scores = np.array(boxes.T, np.float64, order="C"), scores.astype(np.float64)
    checks = np.concatenate([corners[2:] > corners[:2], np.isfinite(corners), scores[None] > 0])
    if np.count_nonzero(checks) < checks.size:
        is_sound = checks.all(0)
        corners[:, ~is_sound], scores[~is_sound] = [[0], [0], [1], [1]], -1
    return corners, scores


def _overlaps(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """The IoU of each with each."""
    a, b = these[:, :, None], those[:, None]
    sides = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0)
    shared, a, b = sides[0] * sides[1], a[2:] - a[:2], b[2:] - b[:2]
    return shared / (a[0] * a[1] + b[0] * b[1] - shared)


def _grown_overlaps(these: np.ndarray, those: np.ndarray, reach: float) -> np.ndarray:
    """The same, once each box has grown on all sides by ``reach`` times its size (C-BIoU, by Yang
    and others, 2023)."""

    def grown(boxes: np.ndarray) -> np.ndarray:
        margins = reach * (boxes[2:] - boxes[:2])
        return boxes + np.concatenate([-margins, margins])

    return _overlaps(grown(these), grown(those))


def _match(
    fits: np.ndarray, least: float, is_open: np.ndarray, is_free: np.ndarray, box_of: np.ndarray
) -> None:
    """Give open tracks the free boxes that fit best in all. Those boxes are then not free."""
    if len(rows := is_open.nonzero()[0]) and len(columns := is_free.nonzero()[0]):
        fits = fits.take(rows, 0).take(columns, 1)
        matched, chosen = (fits > least).nonzero()
        if not len(matched):
            return
        if min(len(set(matched.tolist())), len(set(chosen.tolist()))) < len(matched):  # Rivals.
            chosen = lapjv(1 - fits, extend_cost=True, cost_limit=1 - least, return_cost=False)[0]
            (matched,) = (chosen >= 0).nonzero()
            chosen = chosen[matched]
        box_of[rows[matched]] = boxes = columns.take(chosen)
        is_free[boxes] = False


def _distinct(
    corners: np.ndarray, scores: np.ndarray, is_wanted: np.ndarray, taken: np.ndarray
) -> np.ndarray:
    """The wanted boxes, best first, less the twins of one that has a track or a better score."""
    (wanted,) = is_wanted.nonzero()
    if not len(wanted):
        return wanted
    wanted = wanted[np.argsort(-scores[wanted], kind="stable")]
    rivals = corners.take(np.concatenate([taken, wanted]), 1)
    are_twins = _overlaps(rivals[:, len(taken) :], rivals) > _TWIN_OVERLAP
    return wanted[are_twins.argmax(axis=1) == np.arange(len(taken), rivals.shape[1])]
