"""The lanes of a pipeline, and how they share the GPU's memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable

from deployrt.backends.base import DeviceSession
from deployrt.ops.staging import Copier
from deployrt.vision.pipeline.lane import Lane, LaneKey
from deployrt.vision.pipeline.spec import ModelSpec

# Batches on the GPU at once, each on its own stream. A small network leaves most of it idle.
BATCHES_IN_FLIGHT = 3
_IDLE_BATCHES = 6  # Idle lanes hold at most this many of the largest batch.
# A lane counts as its share of the largest tensor size so far, but as no less than this. Lines of
# text come in several widths and batch sizes on every page, and most are short.
_LEAST_SHARE = 0.25


def lane_sizes(smallest: int, largest: int, step: int) -> dict[int, int]:
    """The size of lane for each number of pictures: a power of ``step``, or a limit.

    Each size needs its own contexts and graphs, so there are few.
    """
    sizes, size = {}, 1
    for count in range(1, largest + 1):
        size *= step if count > size else 1
        sizes[count] = max(smallest, min(size, largest))
    return sizes


class Lanes:
    """Lanes of one turn share their scratch memory, so only one of them is out at a time.

    It knows no guard, which can therefore close it when collected.
    """

    def __init__(self, session: DeviceSession, spec: ModelSpec, sizes: set[int]) -> None:
        self._session, self._spec = session, spec
        self._most_idle = BATCHES_IN_FLIGHT * (len(sizes) + 1)
        self._most_idle_pictures = _IDLE_BATCHES * max(sizes)
        self._largest_area = 0
        self._copier = Copier()
        self._all: list[Lane] = []
        self._turns_out: set[int] = set()
        self.idle: list[Lane] = []  # The longest unused first.

    def reuse(self, key: LaneKey) -> Lane | None:
        for lane in reversed(self.idle):
            if lane.key == key and lane.turn not in self._turns_out:
                self.idle.remove(lane)
                self._turns_out.add(lane.turn)
                return lane
        return None

    def create(self, key: LaneKey, settings: Hashable) -> Lane:
        self._largest_area = max(self._largest_area, math.prod(key.canvas))
        while self._has_too_many_idle():
            self._close(self.idle.pop(0))
        turn = next(one for one in itertools.count() if one not in self._turns_out)
        self._all.append(Lane(self._session, self._copier, self._spec, key, settings, turn))
        self._turns_out.add(turn)
        return self._all[-1]

    def _has_too_many_idle(self) -> bool:
        """For one more to be made."""
        lanes = pictures = 0.0
        for lane in self.idle:
            share = max(math.prod(lane.key.canvas) / self._largest_area, _LEAST_SHARE)
            lanes, pictures = lanes + share, pictures + share * lane.key.batch
        return lanes + 1 > self._most_idle or pictures > self._most_idle_pictures

    def give_back(self, lane: Lane) -> None:
        self._turns_out.remove(lane.turn)
        self.idle.append(lane)

    def discard(self, lane: Lane) -> None:
        """Close a lane that is out."""
        self._turns_out.remove(lane.turn)
        self._close(lane)

    def free_idle(self) -> None:
        while self.idle:
            self._close(self.idle.pop(0))

    def _close(self, lane: Lane) -> None:
        self._all.remove(lane)
        lane.close()

    def close(self) -> None:
        with self._session.driver:
            self.idle.clear()
            while self._all:
                self._close(self._all[-1])
        self._copier.close()
