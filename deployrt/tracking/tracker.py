"""Track ids and counts for the results of one video or camera."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from itertools import compress
from typing import Any, Literal

import numpy as np

from deployrt.errors import InputError, OptionError
from deployrt.log import warn_once
from deployrt.results.box_rows import names_of
from deployrt.results.detection import DetectionResult
from deployrt.tracking.bytetrack import FRAME_RATE, ByteTrack
from deployrt.tracking.gates import Line, Zone, each_of
from deployrt.tracking.overlay import Overlay
from deployrt.tracking.tally import Tally

Anchor = Literal["center", "bottom"]
_DEPTHS = {"center": 0.5, "bottom": 1.0}
_FRAMES_BETWEEN_SWEEPS = 64
_LONG_GAP, _MOST_LONG_GAPS = 0.4, 3  # Seconds between frames, and how many in a row.


class Tracker:
    """Give it every result of one source in order, from a detector at ``conf_threshold=0.1``.

    A box that scores ``min_score`` may start a track, and a weaker one only keeps a track alive.
    A line is x1, y1, x2, y2 in pixels. Seen on the screen from its start towards its end, "in" is
    to the left. A zone is its corners in turn. ``anchor`` is the point of a box that crosses.
    A track that is not seen for ``lost_seconds`` ends.
    """

    def __init__(
        self,
        min_score: float = 0.5,
        *,
        lines: Iterable[Any] = (),
        zones: Iterable[Any] = (),
        anchor: Anchor = "center",
        lost_seconds: float = 1.0,
    ) -> None:
        if not 0 <= min_score <= 1:
            raise OptionError(f"min_score must be from 0 to 1, not {min_score!r}")
        if anchor not in _DEPTHS:
            raise OptionError(f"anchor must be 'center' or 'bottom', not {anchor!r}")
        if not lost_seconds >= 0:
            raise OptionError(f"lost_seconds must be 0 or more, not {lost_seconds!r}")
        self._min_score = np.float32(min_score)
        self._scores_by_class: Callable[[np.ndarray], np.ndarray] | None = None  # A job's.
        self._lines = tuple(map(Line, each_of(lines)))
        self._zones = tuple(map(Zone, each_of(zones)))
        self._tracks = ByteTrack(min_score, lost_seconds)
        self._tally = Tally(self._lines, self._zones, _DEPTHS[anchor])
        self._source: str | None = None
        self._frames = self._long_gaps = 0

    def update(self, result: DetectionResult, seconds: float | None = None) -> DetectionResult:
        """A new result with ``track_ids``: the rows that have a track and score ``min_score``.

        ``seconds`` is the frame's time: by default the result's own, or else at 30 frames a second.
        """
        seconds = self._checked_time(result, seconds)
        self._warn_of_long_gaps(seconds)
        if not (is_plain := result._only_fresh_boxes()):
            result._checked_length()
        boxes, scores, labels = result.boxes_array, result.scores_array, result.label_ids_array
        by_class = self._scores_by_class
        is_sure = scores > by_class(labels) if by_class else scores >= self._min_score
        ids = self._tracks.update(boxes, scores, labels, is_sure, seconds)
        tracks, names = ids.tolist(), names_of(result.names, labels.tolist())
        rows = zip(tracks, names, scores.tolist(), boxes.tolist(), strict=True)
        self._tally.add_frame(compress(rows, tracks), self._tracks.origins)
        self._frames += 1
        if self._frames % _FRAMES_BETWEEN_SWEEPS == 0:
            self._tally.forget_all_but(self._tracks.ids)
        (shown,) = (ids * is_sure).nonzero()
        if is_plain:  # Looking for other columns would take a tenth of the time.
            part = result.from_arrays(
                boxes.take(shown, 0), scores[shown], labels[shown], result.names
            )
            return result._from_same_image(part).attach(track_ids=ids[shown])
        return result._take(shown).attach(track_ids=ids[shown])

    @property
    def distinct(self) -> dict[str, int]:
        """The number of tracks so far, by class."""
        return self.to_dict()["distinct"]

    @property
    def crossings(self) -> list[dict[str, int]]:
        """``in`` and ``out`` so far, for each line."""
        return self.to_dict().get("crossings", [])

    @property
    def zones(self) -> list[dict[str, int]]:
        """For each zone, the tracks that are ``inside`` now, and that have ``entered`` so far."""
        return self.to_dict().get("zones", [])

    def to_dict(self) -> dict[str, Any]:
        """All counts, also by class, and the last frame's ``events``, as in a JSON line."""
        return self._tally.to_dict()

    def draw(self, image: np.ndarray) -> np.ndarray:
        """Draw the trails, lines, zones and counts on a BGR array itself, and return it."""
        return self._overlay().draw(image)

    def _overlay(self) -> Overlay:
        trails = {track: tuple(one.trail) for track, one in self._tally.present.items()}
        return Overlay(self._lines, self._zones, trails, self.to_dict())

    def _warn_of_gates_outside(self, source: str, height: int, width: int) -> None:
        gates: list[Line | Zone] = [*self._lines, *self._zones]
        for gate in gates:
            least, most = np.min(gate.points, axis=0), np.max(gate.points, axis=0)
            if (most <= 1).all() or (most < 0).any() or (least > (width, height)).any():
                numbers = ",".join(f"{number:g}" for number in np.ravel(gate.points))
                warn_once(
                    f"Nothing can cross {numbers} in {source}. Give pixels of its frames, "
                    f"which are {width} x {height}."
                )

    def _warn_of_long_gaps(self, seconds: float) -> None:
        before = self._tracks.now
        is_long = before is not None and seconds - before > _LONG_GAP
        self._long_gaps = self._long_gaps + 1 if is_long else 0
        if self._long_gaps == _MOST_LONG_GAPS:
            warn_once(
                "Fewer than 3 frames a second are tracked, so walkers will be lost and miscounted. "
                "Use a smaller stride, or for a camera a faster model."
            )

    def _checked_time(self, result: DetectionResult, seconds: float | None) -> float:
        if not isinstance(result, DetectionResult):
            raise InputError(
                f"Only a DetectionResult can be tracked, not a {type(result).__name__}"
            )
        if result.frame is not None:  # Stills may be the frames of one video.
            self._source = self._source or result.source
            if result.source != self._source:
                raise InputError(
                    f"This Tracker follows {self._source}. Make another for {result.source}."
                )
        now = self._tracks.now
        seconds = result.seconds if seconds is None else seconds
        if seconds is None:
            return 0.0 if now is None else now + 1 / FRAME_RATE
        if not math.isfinite(seconds) or (now is not None and seconds < now):
            raise InputError(
                f"A frame at {seconds} seconds cannot follow one at {now}. "
                "Make a new Tracker to start again."
            )
        return seconds
