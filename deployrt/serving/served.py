"""A model as the routes see it: encoded images in, and answers out of the replicas that work."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import InvalidStateError
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import cv2
from fastapi import HTTPException, Request

from deployrt.errors import BackendError, InputError
from deployrt.media.images import to_bgr
from deployrt.media.items import Item
from deployrt.results.base import Result
from deployrt.serving.calling import Caller
from deployrt.serving.keywords import Asked, Given, Keywords
from deployrt.serving.limits import ServerLimits
from deployrt.serving.lone import ServerRunner
from deployrt.serving.replica import Replica
from deployrt.serving.tasks import task_of
from deployrt.serving.waiting import on_thread, while_connected
from deployrt.vision.budget import PixelBudget
from deployrt.vision.model import Model
from deployrt.vision.record import Record
from deployrt.vision.workers import Workers

T = TypeVar("T")
_LONGEST_JPEG_SIDE = 65_500


class Answer(NamedTuple):
    model: str
    size: tuple[int, int]  # The image's height and width.
    result: Result
    annotated: str | None = None  # As it was asked for.
    picture: bytes = b""  # The annotated picture's file.


class Shared(NamedTuple):
    """What all the models of a server draw on."""

    limits: ServerLimits
    budget: PixelBudget
    decoders: Workers
    writers: Workers


class Served:
    def __init__(
        self,
        name: str,
        models: Sequence[Model[Any]],
        defaults: Mapping[str, Any],
        shared: Shared,
        on_batch: Callable[[int], None],
    ) -> None:
        self.name, self.model, self._shared = name, models[0], shared
        self.keywords = Keywords(name, self.model, defaults)
        self.task = task_of(self.model, self.keywords.defaults)
        self.replicas = [
            Replica(Caller(model, models), shared.limits, on_batch, self._wake) for model in models
        ]
        for model in models:
            model.warm_up(model.settings_for("call", **dict(self.keywords.asked(b"", {}).keywords)))
        self._timeout = shared.limits.max_inference_seconds
        self._runner = ServerRunner(
            self.replicas, budget=shared.budget, loaders=shared.decoders, may_run=self._may_run
        )

    async def answer(
        self, request: Request, data: bytes, asked: Asked, write: Callable[[Answer], T]
    ) -> T:
        """Predict one encoded image, batched with those of other requests, and ``write`` that."""
        record = await self._predict(request, data, asked.keywords)

        def finish() -> T:
            result = record.result.filter(classes=asked.classes) if asked.classes else record.result
            picture = self._draw(result, data, record.size, asked) if asked.annotated else b""
            return write(Answer(self.name, record.size, result, asked.annotated, picture))

        if asked.annotated or self.task.is_bulky:
            return await on_thread(request, self._shared.writers, finish)
        return finish()

    def _draw(self, result: Result, data: bytes, size: tuple[int, int], asked: Asked) -> bytes:
        """It decodes the image again, since pixels that waited here would escape the budget."""
        suffix, pixels = ".png" if asked.annotated == "png" else ".jpg", size[0] * size[1]
        if suffix == ".jpg" and max(size) > _LONGEST_JPEG_SIDE:
            raise InputError(f"A JPEG cannot be {size[1]}x{size[0]}. Ask for annotated=png.")
        self._shared.budget.take(pixels, lambda: False)
        try:
            return cv2.imencode(suffix, result.plot(to_bgr(data)))[1].tobytes()
        finally:
            self._shared.budget.release(pixels)

    async def _predict(self, request: Request, data: bytes, given: Given) -> Record:
        if not all(replica.sound for replica in self.replicas):
            self._tend()
        work = self._runner.submit(Item("", partial(to_bgr, data)), given)
        record = await while_connected(request, work, self._watch)
        if record.error or isinstance(record.result, Exception):
            raise record.error or record.result
        return record

    def _tend(self) -> None:
        if all(replica.hung for replica in self.replicas):
            raise self._hang()
        for replica in self.replicas:
            if replica.failing and not self._may_run(replica):  # No request would show it cured.
                replica.probe()

    def _may_run(self, replica: Replica) -> bool:
        avoided = replica.failing and any(one.sound for one in self.replicas)
        return not (avoided or replica.probing)

    def _wake(self) -> None:
        self._runner.wake()

    def _watch(self) -> None:
        """Fail the requests that a hung replica holds, and those that no replica is left to take.

        Nothing can interrupt the call itself.
        """
        # Read first: a replica that was hung may since have taken others.
        held = {replica: self._runner.held_by(replica) for replica in self.replicas}
        hung = [replica for replica in self.replicas if replica.hung]
        stranded = [work for replica in hung for work in held[replica]]
        if len(hung) == len(self.replicas):
            stranded += self._runner.waiting()
        for work in stranded:
            with suppress(InvalidStateError):  # It has just been answered.
                work.set_exception(self._hang())
        if hung:
            self._wake()  # A failing replica may now be the best that is left.

    def _hang(self) -> BackendError:
        reason = f"The backend has given no answer for {self._timeout:g} seconds"
        cure = "Restart the server, or if it is only slow, raise --max-inference-seconds."
        return BackendError(reason, cure)


def named(served: Mapping[str, Served], name: str) -> Served:
    if name not in served:
        raise HTTPException(404, f"There is no such model, only {', '.join(served)}")
    return served[name]
