"""The staged path, with a model that answers each picture with its own grey level."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, islice
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from deployrt import BackendError, InputError
from deployrt.media.images import to_bgr
from deployrt.media.items import Item
from deployrt.vision.budget import PixelBudget
from deployrt.vision.flow import Wishes
from deployrt.vision.pipeline.picture import Picture
from deployrt.vision.runner import Runner

PATIENCE = 60


@pytest.fixture(autouse=True)
def here():
    """No files are needed."""


class Echo:
    """Like a GPU, it takes further batches before it answers the first."""

    max_batch = 4

    def __init__(self, refused=None):
        self.batches, self.refused = [], refused or {}
        self.entered, self.gate = threading.Event(), threading.Event()
        self.gate.set()

    def accept(self, image):
        pixels = to_bgr(image)
        return Picture(pixels, pixels.shape[:2], SimpleNamespace(canvas=pixels.shape[:2]))

    def run_many(self, batches, settings, borrow):
        flying = []
        for batch in batches:
            if batch:
                self.entered.set()
                assert self.gate.wait(PATIENCE)
                assert len({one.geometry.canvas for one in batch}) == 1 and len(batch) <= 4
                flying.append([int(one.pixels[0, 0, 0]) for one in batch])
                self.batches.append(flying[-1])
                for level in self.refused.keys() & flying[-1]:
                    raise self.refused[level]
            if not batch or len(flying) == 3:
                yield from ((level, settings) for level in flying.pop(0))
        yield from ((level, settings) for levels in flying for level in levels)


def grey(level, side=8):
    data = cv2.imencode(".png", np.full((side, side, 3), level % 256, np.uint8))[1].tobytes()
    return Item(str(level), partial(to_bgr, data))


def until(condition):
    assert any(condition() or threading.Event().wait(0.002) for _ in range(PATIENCE * 500))


@pytest.mark.parametrize("pixels", [1, 300, 10**9])
def test_order_holds_over_replicas_sizes_and_runs_whatever_the_budget(pixels):
    budget, prepared = PixelBudget(pixels), []
    with Runner([Echo(), Echo()], budget=budget) as runner, ThreadPoolExecutor(3) as pool:

        def run(name):
            items = (grey(level, 8 + level % 3) for level in range(100))
            return [one.result for one in runner.map(items, name, Wishes(prepare=prepared.append))]

        assert list(pool.map(run, "abc")) == [[(n, name) for n in range(100)] for name in "abc"]
    assert len(prepared) == 300 and budget.free_pixels == pixels


def test_it_runs_ahead_but_not_far_and_closing_stops_it():
    taken, budget, before = count(), PixelBudget(10**6), set(threading.enumerate())
    with Runner([Echo()], budget=budget) as runner:
        records = runner.map(map(grey, taken), None)
        next(records)
        until(lambda: budget.free_pixels <= 10**6 - 20 * 64)
        records.close()
    assert next(taken) <= 2 * 16 + 6 * 4 and budget.free_pixels == 10**6
    assert set(threading.enumerate()) <= before


def test_room_is_taken_before_decoding():
    model, decoded = Echo(), []
    model.gate.clear()

    def item(level):
        return Item("", lambda: decoded.append(pixels := grey(level).load()) or pixels)

    with Runner([model], budget=PixelBudget(2 * 64)) as runner:
        futures = [runner.submit(item(level), None) for level in range(6)]
        until(lambda: len(runner.held_by(model)) + len(runner.waiting()) == 2)
        assert len(decoded) == 2
        model.gate.set()
        assert [one.result(PATIENCE).result[0] for one in futures] == list(range(6))
        assert "limit of 128" in str(runner.submit(grey(0, 12), None).result(PATIENCE).error)


def test_a_lone_item_waits_for_no_other():
    answered = threading.Event()

    def items():
        yield grey(1)
        assert answered.wait(PATIENCE)
        raise OSError("the source failed")

    records = Runner([Echo()]).map(items(), None)
    assert next(records).result == (1, None)
    answered.set()
    with pytest.raises(OSError, match="the source failed"):
        next(records)


def test_batches_of_an_exact_size():
    model = Echo()
    list(Runner([model], max_batch=3).map(map(grey, range(12)), None, Wishes(together=3)))
    assert sorted(model.batches) == [list(range(first, first + 3)) for first in (0, 3, 6, 9)]


def test_a_failure_in_preparing_comes_after_the_records_before_it():
    wishes = Wishes(prepare=lambda record: 1 / (record.result[0] - 5))
    records = Runner([Echo()]).map(map(grey, range(20)), None, wishes)
    assert [one.result[0] for one in islice(records, 5)] == list(range(5))
    with pytest.raises(ZeroDivisionError):
        next(records)


def test_what_waits_forms_a_batch_and_only_the_request_at_fault_fails():
    model, budget = Echo({2: InputError("refused"), 3: BackendError("lost")}), PixelBudget(999)
    model.gate.clear()
    with Runner([model], budget=budget) as runner:
        first = runner.submit(grey(0), "a")
        assert model.entered.wait(PATIENCE) and runner.held_by(model) == [first]
        rest = [runner.submit(grey(level), name) for level, name in enumerate("aaaba", 1)]
        until(lambda: len(runner.waiting()) == 5)
        assert rest[4].cancel() and not first.cancel()
        first.set_exception(TimeoutError())
        assert budget.free_pixels == 999 - 4 * 64
        model.gate.set()
        assert [rest[n].result(PATIENCE).result for n in (0, 3)] == [(1, "a"), (4, "b")]
        assert "refused" in str(rest[1].result(PATIENCE).error)
        assert isinstance(rest[2].exception(PATIENCE), BackendError)
    assert sorted(max(model.batches, key=len)) == [1, 2, 3] and budget.free_pixels == 999


def test_a_replica_that_may_not_run_gets_nothing():
    models, allowed = [Echo(), Echo()], []
    runner = Runner(models, may_run=allowed.__contains__)
    future = runner.submit(grey(7), None)
    until(runner.waiting)
    allowed.append(models[1])
    runner.wake()
    assert future.result(PATIENCE).result == (7, None) and not models[0].batches


def test_a_dropped_runner_lets_go_of_its_model():
    model = Echo()
    watched = weakref.ref(model)
    Runner([model]).submit(grey(7), None).result(PATIENCE)
    del model
    until(lambda: watched() is None)
