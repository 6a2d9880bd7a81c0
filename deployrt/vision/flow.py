"""One run of items through a runner: taken a little ahead, and given back in order."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from queue import SimpleQueue
from typing import Any

import numpy as np

from deployrt.media.items import Item
from deployrt.media.memory import is_out_of_memory
from deployrt.vision.budget import PixelBudget
from deployrt.vision.pipeline.picture import Picture
from deployrt.vision.record import Record
from deployrt.vision.task import Task
from deployrt.vision.workers import Workers

_LARGEST_GROUP = 16  # Room is made only after a whole group.
_COPIES_OF_A_FRAME = 3  # In bytes of BGR: two in YUV, its pixels, and its drawing.


@dataclass(frozen=True)
class Wishes:
    """What a caller of ``Runner.map`` may ask for."""

    keep_pixels: bool = False  # In each record, to draw on.
    prepare: Callable[[Record], object] | None = None  # Gets each record on a pool, in any order.
    together: int = 1  # So many items reach the model at once: an exact batch, or one handover.


class _Bell:
    """Wakes one thread, which then looks for itself. It costs a tenth of a ``Condition``."""

    def __init__(self) -> None:
        self._rings: SimpleQueue[None] = SimpleQueue()
        self.wait = self._rings.get

    def ring(self) -> None:
        if self._rings.empty():
            self._rings.put(None)


class Step(Task):
    is_done = False
    failure: BaseException | None = None

    def __init__(self, item: Item, flow: Flow, number: int) -> None:
        super().__init__(item, flow.settings, flow.budget)
        self._flow, self._number, self.keeps_pixels = flow, number, flow.wishes.keep_pixels

    def is_wanted(self) -> bool:
        if is_closed := self._flow.is_closed:
            self._deliver()
        return not is_closed

    def reserve(self, height: int, width: int) -> None:
        if not self.pixels_taken:
            is_filmed = self.keeps_pixels and self.record.item.frame is not None
            pixels = height * width * (_COPIES_OF_A_FRAME if is_filmed else 1)
            self.budget.take(pixels, self._is_due)
            self.pixels_taken = pixels

    def load(self, accept: Callable[[Any], Picture]) -> None:
        try:
            super().load(accept)
            assert self.picture is not None
            self._flow.is_light = not isinstance(self.picture.pixels, np.ndarray)
            return
        except Exception as error:
            if not is_out_of_memory(error):
                raise
        # Perhaps its neighbours had taken the memory. More than the budget comes only when due.
        self.budget.take(self.budget.max_pixels + 1, self._is_due)
        try:
            super().load(accept)
        finally:
            self.budget.release(self.budget.max_pixels + 1)

    def settle(self, failure: BaseException | None = None) -> None:
        self.failure = failure
        if failure is None and self._flow.wishes.prepare:
            self._flow.preparers.put(Step._prepare, self)
        else:
            self._deliver()

    def _prepare(self) -> None:
        try:
            if (prepare := self._flow.wishes.prepare) and not self._flow.is_closed:
                prepare(self.record)
        except BaseException as error:
            self.failure = error
        self._deliver()

    def _is_due(self) -> bool:
        """What the caller waits for never waits for the budget, which later items may hold."""
        flow = self._flow
        return self._number < flow.given + flow.wishes.together or flow.is_closed

    def _deliver(self) -> None:
        self.is_done = True
        if self._flow.is_closed:
            self._flow.free([self])
        elif self._number == self._flow.given:
            self._flow.arrived.ring()


class Flow:
    def __init__(
        self, settings: Hashable, wishes: Wishes, budget: PixelBudget, preparers: Workers
    ) -> None:
        self.settings, self.wishes = settings, wishes
        self.budget, self.preparers = budget, preparers
        self.given = 0  # The items that the caller has finished with.
        self.is_closed = self._is_fed = False
        self.is_light = False  # Whether the last item left its pixels to the GPU.
        self.arrived, self._room = _Bell(), _Bell()
        self._steps: deque[Step] = deque()
        self._failure: BaseException | None = None
        self._freeing = threading.Lock()

    def groups(
        self, items: Iterable[Item], start: Callable[[Sequence[Task]], None], ahead: int
    ) -> Generator[list[Record], None, None]:
        """The records in order, as many at a time as are ready. ``start`` sends steps off."""
        steps, group = self._steps, list[Step]()
        arguments = (items, start, ahead)
        feeder = threading.Thread(None, self._feed, "deployrt-read", arguments, daemon=True)
        feeder.start()
        try:
            while not (self._is_fed and not steps):
                while steps and steps[0].is_done and len(group) < _LARGEST_GROUP:
                    if steps[0].failure is not None:
                        if group:
                            break
                        raise steps[0].failure
                    group.append(steps.popleft())
                if not group:
                    self.arrived.wait()
                    continue
                yield [step.record for step in group]
                self.given += len(group)
                self.free(group)
                group = []
                self._room.ring()
            if self._failure is not None:
                raise self._failure
        finally:
            self.is_closed = True
            self._room.ring()
            self.free(group)
            feeder.join()
            self.free([step for step in steps if step.is_done])
            steps.clear()

    def free(self, steps: Iterable[Step]) -> None:
        pixels = 0
        with self._freeing:
            for step in steps:
                pixels, step.pixels_taken = pixels + step.pixels_taken, 0
        self.budget.release(pixels)

    def _feed(
        self, items: Iterable[Item], start: Callable[[Sequence[Task]], None], ahead: int
    ) -> None:
        """On a thread of its own, since a video decodes its frames as they are asked for."""
        number, together = 0, self.wishes.together
        try:
            items = iter(items)
            while not self.is_closed:
                if number - self.given >= ahead:
                    self._room.wait()
                    continue
                steps: list[Step] = []
                try:
                    for item in islice(items, together):
                        steps.append(Step(item, self, number + len(steps)))
                finally:  # Those before a failure still run.
                    self._send(steps, start)
                if not steps:
                    break
                number += len(steps)
        except BaseException as error:
            self._failure = error
        finally:
            self._is_fed = True
            self.arrived.ring()

    def _send(self, steps: list[Step], start: Callable[[Sequence[Task]], None]) -> None:
        if not steps:
            return
        for step in steps:
            if size := step.record.item.size:
                step.reserve(*size)
        start(steps)
        self._steps += steps
        if steps[0].is_done:  # It rang before it could be seen.
            self.arrived.ring()
