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
        self._strong, self._lost_seconds = min(min_score, _STRONG), lost_seconds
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
        corners, frames = np.array(boxes.T, np.float64, order="C"), (seconds - before) * FRAME_RATE
        is_sound = (corners[2:] > corners[:2]).all(0) & np.isfinite(corners).all(0) & (scores > 0)
        if not is_sound.all():
            corners[:, ~is_sound], scores = [[0], [0], [1], [1]], np.where(is_sound, scores, -1)

        tracks = self._tracks
        was_seen = tracks[_SEEN_AT] == before
        is_alive = was_seen | (tracks[_SEEN_AT] >= seconds - self._lost_seconds)
        if not is_alive.all():
            tracks, was_seen = tracks[:, is_alive], was_seen[is_alive]
        expected = motion.predict(tracks, frames, was_seen)
        overlaps, is_other_class = _overlaps(expected, corners), tracks[_LABEL, :, None] != labels
        overlaps[is_other_class & (overlaps < _OTHER_CLASS_OVERLAP)] = 0

        is_old, is_strong = tracks[_ID] > 0, scores >= self._strong
        is_weak = ~is_strong & (scores >= LOWEST_SCORE)
        fits, box_of = overlaps * scores, np.full(len(is_old), -1)
        _match(fits, _LEAST_FIT * self._leniency, is_old, is_strong, box_of)
        _match(overlaps, _LEAST_WEAK_OVERLAP, is_old & was_seen & (box_of < 0), is_weak, box_of)
        _match(fits, _LEAST_NEW_FIT * self._leniency, ~is_old, is_strong, box_of)
        if frames > _SPARSE_FRAMES and is_strong.any():
            grown = _grown_overlaps(expected, corners, min(frames * _REACH_IN_A_FRAME, 1))
            grown[is_other_class] = 0
            _match(grown, _LEAST_GROWN_OVERLAP, was_seen & (box_of < 0), is_strong, box_of)

        is_found = box_of >= 0
        taken, found = box_of[is_found], tracks[:, is_found]
        motion.correct(found, corners[:, taken])
        found[_DOUBT] *= (1 - scores[taken]).clip(0) ** max(frames, 1)  # Also for those skipped.
        if len(new := _distinct(corners, scores, is_strong & may_start, taken)):
            born = np.zeros((len(tracks), len(new)))
            motion.begin(born, corners[:, new])
            born[_DOUBT], born[_ORIGIN] = 0 if is_first else 1 - scores[new], corners[:, new]
            taken, found = np.concatenate([taken, new]), np.concatenate([found, born], axis=1)
        found[_LABEL], found[_SEEN_AT] = labels[taken], seconds
        (sure,) = ((found[_ID] == 0) & (found[_DOUBT] <= self._small_doubt)).nonzero()
        self.origins = dict(enumerate(found[_ORIGIN, sure].T.tolist(), self._last_id + 1))
        if self.origins:
            found[_ID, sure] = list(self.origins)
            self._last_id += len(sure)
        self._tracks = np.concatenate([found, tracks[:, is_old & ~is_found]], axis=1)
        ids = np.zeros(len(scores), np.int64)
        ids[taken] = found[_ID]
        return ids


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
    (rows,), (columns,) = is_open.nonzero(), is_free.nonzero()
    if len(rows) and len(columns):
        costs = 1 - fits[rows][:, columns]
        chosen = lapjv(costs, extend_cost=True, cost_limit=1 - least, return_cost=False)[0]
        is_matched = chosen >= 0
        box_of[rows[is_matched]] = boxes = columns[chosen[is_matched]]
        is_free[boxes] = False


def _distinct(
    corners: np.ndarray, scores: np.ndarray, is_wanted: np.ndarray, taken: np.ndarray
) -> np.ndarray:
    """The wanted boxes, best first, less the twins of one that has a track or a better score."""
    (wanted,) = is_wanted.nonzero()
    if not len(wanted):
        return wanted
    wanted = wanted[np.argsort(-scores[wanted], kind="stable")]
    rivals = corners[:, np.concatenate([taken, wanted])]
    are_twins = _overlaps(corners[:, wanted], rivals) > _TWIN_OVERLAP
    return wanted[are_twins.argmax(axis=1) == np.arange(len(taken), rivals.shape[1])]
