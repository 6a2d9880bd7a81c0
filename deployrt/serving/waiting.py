"""Waiting on the event loop, at the least cost to a request that is soon answered.

Timers, and a task that listens for the client's leaving, cost more than all the rest of a request.
So only a request that has lasted a moment gets them.
"""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from fastapi import HTTPException, Request

from deployrt.serving.connections import ON_DISCONNECT
from deployrt.vision.workers import Workers

MOMENT_SECONDS = 0.1
WATCH_SECONDS = 0.5
CLIENT_LEFT = 499  # nginx's status for it. Only the metrics see it.

T = TypeVar("T")
Callback = Callable[[], object]
_local = threading.local()


class Alarms:
    """One timer, and one wake-up from other threads, for all the requests of an event loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._newer: set[Callback] = set()
        self._older: set[Callback] = set()
        self._posted: deque[Callback] = deque()
        self._ticking = self._waking = False

    @staticmethod
    def here() -> Alarms:
        loop, alarms = asyncio.get_running_loop(), getattr(_local, "alarms", None)
        if alarms is None or alarms.loop is not loop:
            alarms = _local.alarms = Alarms(loop)
        return alarms

    def set(self, callback: Callback) -> None:
        """Call it in one to two moments, unless it is cleared first."""
        self._newer.add(callback)
        if not self._ticking:
            self._ticking = True
            self.loop.call_later(MOMENT_SECONDS, self._tick)

    def clear(self, callback: Callback) -> None:
        self._newer.discard(callback)
        self._older.discard(callback)

    def post(self, callback: Callback) -> None:
        """Call it soon, on the loop. For any thread."""
        self._posted.append(callback)
        if not self._waking:
            self._waking = True
            with suppress(RuntimeError):  # The loop has closed.
                self.loop.call_soon_threadsafe(self._run_posted)

    def _run_posted(self) -> None:
        self._waking = False  # First, or a callback that is posted meanwhile could be missed.
        while self._posted:
            self._posted.popleft()()

    def _tick(self) -> None:
        due, self._older, self._newer = self._older, self._newer, set()
        self._ticking = bool(self._older)
        if self._ticking:
            self.loop.call_later(MOMENT_SECONDS, self._tick)
        for callback in due:
            callback()


async def while_connected(request: Request, work: Future[T], watch: Callback = lambda: None) -> T:
    """Wait for ``work``, and cancel it if the client leaves. The body must have been read."""
    alarms = Alarms.here()
    woken = alarms.loop.create_future()
    wake = request.scope[ON_DISCONNECT] = partial(_wake, woken)
    alarms.set(wake)
    work.add_done_callback(lambda _: alarms.post(wake))
    try:
        await woken
        if not work.done():
            await _wait_long(request, work, watch)
        return work.result()
    except BaseException:
        work.cancel()
        raise
    finally:
        alarms.clear(wake)


async def on_thread(request: Request, workers: Workers, function: Callable[[], T]) -> T:
    """What ``function`` gives, unless the client leaves before one of ``workers`` is free."""

    def call(work: Future[T]) -> None:
        if work.set_running_or_notify_cancel():
            try:
                work.set_result(function())
            except BaseException as error:
                work.set_exception(error)

    work: Future[T] = Future()
    workers.put(call, work)
    return await while_connected(request, work)


def _wake(woken: asyncio.Future[None]) -> None:
    if not woken.done():
        woken.set_result(None)


async def _wait_long(request: Request, work: Future[Any], watch: Callback) -> None:
    alarms = Alarms.here()
    done, left = alarms.loop.create_future(), asyncio.create_task(_leaving(request))
    work.add_done_callback(lambda _: alarms.post(partial(_wake, done)))
    try:
        while True:
            await asyncio.wait(
                [done, left], timeout=WATCH_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            if work.done():
                return
            if left.done():
                raise HTTPException(CLIENT_LEFT, "The client has left")
            watch()
    finally:
        left.cancel()


async def _leaving(request: Request) -> None:
    if (await request.receive())["type"] != "http.disconnect":
        await asyncio.Event().wait()  # A middleware that replays the body cannot tell us.
