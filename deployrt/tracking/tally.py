"""Counting tracks by class: in all, at lines, and in zones."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from deployrt.tracking.gates import Line, Passage, Point, Zone

_MARGIN = 0.25  # Of a box's shorter side. Less than that from a gate may be jitter.
_TRAIL_FRAMES = 30

Box = Sequence[float]


@dataclass(slots=True)
class Followed:
    name: str  # The class with the highest sum of scores so far.
    passages: list[Passage]  # At the lines, and then at the zones.
    votes: dict[str, float] = field(default_factory=dict)
    entered: set[int] = field(default_factory=set)
    trail: deque[Point] = field(default_factory=lambda: deque(maxlen=_TRAIL_FRAMES))


class Tally:
    def __init__(self, lines: Sequence[Line], zones: Sequence[Zone], depth: float) -> None:
        """The point of a box that counts is at its middle, and ``depth`` of the way down."""
        self._gates: list[Line | Zone] = [*lines, *zones]
        self._lines, self._depth = len(lines), depth
        self._followed: dict[int, Followed] = {}
        self._totals: list[dict[str, dict[str, int]]] = [{} for _ in self._gates]
        self._distinct = Counter[str]()
        self._events: list[dict[str, Any]] = []
        self.present: dict[int, Followed] = {}

    def add_frame(
        self, rows: Iterable[tuple[int, str, float, Box]], origins: Mapping[int, Box]
    ) -> None:
        """Each row is a track's id, class, score and box. ``origins`` has the first boxes of new
        tracks, which may have crossed a line before they got their ids."""
        self._events, self.present = [], {}
        for zone in self._totals[self._lines :]:
            for counts in zone.values():
                counts["inside"] = 0
        for track, name, score, box in rows:
            point, margin = self._placed(box)
            if (one := self._followed.get(track)) is None:
                one = self._followed[track] = Followed(name, self._passages(origins[track]))
                self._distinct[name] += 1
            one.votes[name] = votes = one.votes.get(name, 0) + score
            if votes > one.votes[one.name]:
                self._distinct[one.name] -= 1
                self._distinct[name] += 1
                one.name = name
            one.trail.append(point)
            self.present[track] = one
            if self._gates:
                self._pass_gates(track, one, point, margin)

    def forget_all_but(self, tracks: Iterable[int]) -> None:
        self._followed = {one: self._followed[one] for one in self._followed.keys() & tracks}

    def to_dict(self) -> dict[str, Any]:
        """A snapshot, which later frames leave alone."""
        counts: dict[str, Any] = {"distinct": {k: n for k, n in self._distinct.items() if n}}
        for key, gates, columns in (
            ("crossings", self._totals[: self._lines], ("in", "out")),
            ("zones", self._totals[self._lines :], ("inside", "entered")),
        ):
            if gates:
                counts[key] = [
                    {column: sum(one[column] for one in gate.values()) for column in columns}
                    for gate in gates
                ]
                counts[f"{key}_by_class"] = [
                    {name: one.copy() for name, one in gate.items()} for gate in gates
                ]
        return counts | {"events": self._events} if self._events else counts

    def _placed(self, box: Box) -> tuple[Point, float]:
        """Its point, and how far that may jitter."""
        left, top, right, bottom = box
        width, height = right - left, bottom - top
        margin = _MARGIN * (width if width < height else height)
        return (left + width / 2, top + self._depth * height), margin

    def _passages(self, origin: Box) -> list[Passage]:
        return [gate.passage(*self._placed(origin)) for gate in self._gates]

    def _pass_gates(self, track: int, one: Followed, point: Point, margin: float) -> None:
        for place, passage in enumerate(one.passages):
            is_line = place < self._lines
            if passage.crosses(point, margin):
                way = "in" if passage.is_in else "out"
                gate = {"line": place + 1} if is_line else {"zone": place + 1 - self._lines}
                self._events.append({"track_id": track, "class": one.name, **gate, "way": way})
                if is_line:
                    self._totals[place].setdefault(one.name, {"in": 0, "out": 0})[way] += 1
            if passage.is_in and not is_line:
                counts = self._totals[place].setdefault(one.name, {"inside": 0, "entered": 0})
                counts["inside"] += 1
                counts["entered"] += place not in one.entered
                one.entered.add(place)
