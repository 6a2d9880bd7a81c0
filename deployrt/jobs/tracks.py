"""Tracking in a job: between the model and the sinks, with a tracker for each source."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

from deployrt.errors import OptionError
from deployrt.jobs.head_start import Groups
from deployrt.jobs.selection import Selection
from deployrt.tracking.bytetrack import LOWEST_SCORE
from deployrt.tracking.gates import Line, Zone, each_of
from deployrt.tracking.tracker import Anchor, Tracker
from deployrt.vision.composite_spec import Spec
from deployrt.vision.loader import model_class
from deployrt.vision.record import Record
from deployrt.vision.workers import decoding_threads


@dataclass(frozen=True)
class Tracking:
    """A job's wishes. Its text is part of what ``--resume`` compares."""

    lines: tuple[Any, ...]
    zones: tuple[Any, ...]
    anchor: Anchor
    lost_seconds: float
    min_score: float = 0.5
    settings: Any = field(default=None, repr=False)  # The model's, for frames.

    @classmethod
    def of(
        cls,
        track: bool,
        lines: Iterable[Any],
        zones: Iterable[Any],
        anchor: Anchor,
        lost_seconds: float,
    ) -> Tracking | None:
        """A line or a zone implies tracking."""
        ends = tuple(Line(one).points for one in each_of(lines))
        corners = tuple(Zone(one).points for one in each_of(zones))
        tracking = cls(ends, corners, anchor, lost_seconds)
        tracking._tracker()  # It refuses bad values before a model loads.
        return tracking if track or ends or corners else None

    def suiting(self, spec: Spec) -> Tracking:
        """For a model whose settings are those that the user wants shown."""
        if (task := model_class(spec).task) != "detect":
            raise OptionError(f"Tracking is for detectors, and this model's task is {task}")
        shown = spec.keywords["conf_threshold"]
        settings = spec.settings_for(conf_threshold=min(shown, LOWEST_SCORE))
        return replace(self, min_score=shown, settings=settings)

    def follow(self, groups: Groups, selection: Selection, draws: bool) -> Groups:
        """The same groups of frames, with track ids, and the counts so far as their extras."""
        trackers: dict[str, Tracker] = {}
        thresholds = selection.thresholds
        selection = replace(selection, thresholds=None)  # Weaker boxes keep tracks alive.
        with closing(groups):
            for group in groups:
                for record in (one for one in group if not one.error):
                    source, seconds = record.item.source, record.item.seconds
                    if (tracker := trackers.get(source)) is None:
                        tracker = trackers[source] = self._tracker()
                        tracker._scores_by_class = thresholds.needed if thresholds else None
                        tracker._warn_of_gates_outside(source, *record.size)
                    record.result = tracker.update(selection.apply(record.result), seconds)
                    record.extras |= tracker.to_dict()
                    if draws:
                        record.overlay = tracker._overlay().draw
                yield group

    def _tracker(self) -> Tracker:
        return Tracker(
            self.min_score,
            lines=self.lines,
            zones=self.zones,
            anchor=self.anchor,
            lost_seconds=self.lost_seconds,
        )


def prepared_on_a_pool(groups: Groups, prepare: Callable[[Record], object]) -> Groups:
    """What a runner would do, had the records not to be tracked in order first."""
    with closing(groups), ThreadPoolExecutor(decoding_threads(), "deployrt-prepare") as pool:
        for group in groups:
            list(pool.map(prepare, group))
            yield group
