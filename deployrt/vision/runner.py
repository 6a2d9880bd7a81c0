"""The staged path of every job: decode on a pool, run in batches, prepare outputs on a pool."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from typing import Any, Protocol

from deployrt.cores import usable_cores
from deployrt.media.items import Item
from deployrt.media.memory import is_out_of_memory, reuse_freed_pictures
from deployrt.vision.budget import PixelBudget
from deployrt.vision.flow import Flow, Wishes
from deployrt.vision.pipeline.picture import Picture
from deployrt.vision.record import Record
from deployrt.vision.task import Request, Task
from deployrt.vision.workers import Workers, decoding_threads

_BATCHES_AHEAD = 6  # Three on the GPU, two that gather, and one that is written.
_FULL_HD = 1920 * 1080
_LEAST_PIXELS, _PIXELS_PER_CORE = 64_000_000, 16_000_000


class Replica(Protocol):
    """As much of a ``Model`` as a runner uses."""

    @property
    def max_batch(self) -> int: ...

    def accept(self, image: Any) -> Picture: ...

    def run_many(
        self, batches: Iterable[Sequence[Picture]], settings: Hashable, borrow: bool
    ) -> Iterator[Any]: ...


class _Seat:
    def __init__(self, replica: Replica) -> None:
        self.replica, self.thread = replica, Workers(1, "deployrt-predict")
        self.is_busy = False
        self.held: deque[Task] = deque()  # Taken, and not yet answered.


class Runner:
    """Each replica has a thread. A batch is whatever waits with one tensor size and one settings
    value, so nothing waits to fill one. A bad item costs only its own result."""

    def __init__(
        self,
        replicas: Sequence[Replica],
        *,
        max_batch: int | None = None,
        budget: PixelBudget | None = None,
        loaders: Workers | None = None,
        may_run: Callable[[Any], bool] | None = None,
        warm_up: Callable[[Hashable, Picture | None], object] | None = None,
    ) -> None:
        """Runners may share ``budget`` and ``loaders``. ``may_run`` keeps work from a replica:
        it is asked under a lock, and again after ``wake``. ``warm_up`` gets the first picture."""
        reuse_freed_pictures()
        self._seats = [_Seat(replica) for replica in replicas]
        self._max_batch, self._may_run, self._warm_up = max_batch, may_run, warm_up
        self._loaders = loaders or Workers(decoding_threads(), "deployrt-decode")
        self._preparers = Workers(self._loaders.size, "deployrt-prepare")
        # In the order of the stages, since each gives work to the next.
        self._own_pools = [] if loaders else [self._loaders]
        self._own_pools += [*(seat.thread for seat in self._seats), self._preparers]
        batches = sum(map(self._room, self._seats))
        self._ahead = 2 * self._loaders.size + _BATCHES_AHEAD * batches
        pixels = min(self._ahead * _FULL_HD, usable_cores() * _PIXELS_PER_CORE)
        self._budget = budget or PixelBudget(max(pixels, _LEAST_PIXELS))
        self._ready: list[Task] = []
        self._lock = threading.RLock()

    def map(
        self, items: Iterable[Item], settings: Hashable, wishes: Wishes | None = None
    ) -> Generator[Record, None, None]:
        """A record for each item, in order. Closing the generator stops the work.

        Any other error than an item's own is raised, after the records before it.
        """
        with closing(self.groups(items, settings, wishes)) as groups:
            for group in groups:
                yield from group

    def groups(
        self, items: Iterable[Item], settings: Hashable, wishes: Wishes | None = None
    ) -> Generator[list[Record], None, None]:
        """The records of ``map``, as many at a time as are ready."""
        if wishes and wishes.prepare:
            self._preparers.start()
        flow = Flow(settings, wishes or Wishes(), self._budget, self._preparers)
        return flow.groups(items, lambda steps: self._start(steps, flow.is_light), self._ahead)

    def submit(self, item: Item, settings: Hashable) -> Future[Record]:
        """Never waits. The future may be cancelled until a replica has it, and failed at any time.

        Any other error than the item's own is the future's exception.
        """
        request = Request(item, settings, self._budget)
        requests = [request]

        def end(_: object) -> None:
            request = requests.pop()  # Or the future and the request would keep each other alive.
            request.end()
            with self._lock:
                if request.picture is not None and request in self._ready:
                    self._ready.remove(request)
                    request.picture = None

        request.future.add_done_callback(end)
        self._start((request,))
        return request.future

    def held_by(self, replica: Replica) -> list[Future[Record]]:
        """The futures that a replica has taken, and not yet answered."""
        held = [task for seat in self._seats if seat.replica is replica for task in list(seat.held)]
        return [task.future for task in held if isinstance(task, Request)]

    def waiting(self) -> list[Future[Record]]:
        """The futures whose images are decoded, and wait for a replica."""
        with self._lock:
            return [task.future for task in self._ready if isinstance(task, Request)]

    def wake(self) -> None:
        """Set an idle replica to work, if anything waits."""
        with self._lock:
            for seat in self._seats:
                if self._ready and not seat.is_busy and self._is_allowed(seat):
                    seat.thread.put(self._work, seat)
                    seat.is_busy = True
                    return

    def close(self) -> None:
        """Wait for the work in hand, and end the threads. Close each ``map`` first."""
        for pool in self._own_pools:
            pool.close()

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start(self, tasks: Sequence[Task], is_light: bool = False) -> None:
        for seat in self._seats:
            seat.thread.start()
        if is_light:  # Handing it to the pool would cost more than loading it.
            self._load(tasks)
        else:
            self._loaders.put(self._load, tasks)

    def _load(self, tasks: Sequence[Task]) -> None:
        loaded = [task for task in tasks if self._load_one(task)]
        with self._lock:
            self._ready += [task for task in loaded if task.is_wanted()]
            self.wake()

    def _load_one(self, task: Task) -> bool:
        """False if it failed, or is no longer wanted."""
        try:
            if task.is_wanted():
                task.load(self._seats[0].replica.accept)
                return True
        except BaseException as error:
            task.fail(error)
        return False

    def _work(self, seat: _Seat) -> None:
        while True:
            with self._lock:
                if not (batch := self._take(seat)):
                    seat.is_busy = False
                    return self.wake()
            self._run(seat, batch)

    def _take(self, seat: _Seat, running: Sequence[Task] = ()) -> list[Task]:
        """The oldest task and those like it. Beside a ``running`` batch only a full one will do:
        a part of one gains more by growing until that is done."""
        batch: list[Task] = []
        room = self._room(seat)
        while self._ready and not batch and self._is_allowed(seat):
            settings, canvas = self._ready[0].settings, _canvas(self._ready[0])
            alike: list[Task] = []
            rest: list[Task] = []
            for task in self._ready:
                fits = len(alike) < room and (
                    task.settings is settings or task.settings == settings
                )
                (alike if fits and _canvas(task) == canvas else rest).append(task)
            if running and (len(alike) < room or settings != running[0].settings):
                break
            self._ready = rest
            batch = [task for task in alike if task.begin()]
        seat.held += batch
        self.wake()
        return batch

    def _run(self, seat: _Seat, first: list[Task]) -> None:
        def batches() -> Iterator[list[Any]]:
            batch = first
            while True:
                owed = len(seat.held)
                yield [task.picture for task in batch]  # An empty one asks for the oldest results.
                if not batch and len(seat.held) == owed:
                    return
                with self._lock:
                    batch = self._take(seat, first)
                if not batch and (not seat.held or isinstance(first[0], Request)):
                    return

        warm_up, self._warm_up = self._warm_up, None
        if warm_up:
            with suppress(Exception):  # It only saves time. A real fault shows in the run.
                warm_up(first[0].settings, first[0].picture)
        try:
            for result in seat.replica.run_many(batches(), first[0].settings, True):
                seat.held.popleft().succeed(result)
        except BaseException as error:
            if len(seat.held) == 1 and not is_out_of_memory(error):
                seat.held.popleft().fail(error)
        while seat.held:  # Only single calls can tell which of the pictures in flight was at fault.
            self._run_alone(seat.replica, seat.held[0])
            seat.held.popleft()

    def _run_alone(self, replica: Replica, task: Task) -> None:
        try:
            if task.is_wanted() and task.picture is not None:
                (result,) = replica.run_many([[task.picture]], task.settings, True)
                task.succeed(result)
        except BaseException as error:
            task.fail(error)

    def _room(self, seat: _Seat) -> int:
        most = seat.replica.max_batch  # It may change, as a model moves to a better backend.
        return min(self._max_batch or most, most)

    def _is_allowed(self, seat: _Seat) -> bool:
        return self._may_run is None or self._may_run(seat.replica)


def _canvas(task: Task) -> object:
    return task.picture and task.picture.geometry.canvas
