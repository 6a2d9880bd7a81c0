"""A model as the routes see it: encoded images in, and records out of the replicas that work."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import InvalidStateError
from contextlib import suppress
from functools import partial
from typing import Any

from fastapi import Request

from deployrt.errors import BackendError
from deployrt.media.images import to_bgr
from deployrt.media.items import Item
from deployrt.serving.calling import Caller
from deployrt.serving.keywords import Keywords
from deployrt.serving.limits import ServerLimits
from deployrt.serving.replica import Replica
from deployrt.serving.waiting import while_connected
from deployrt.vision.budget import PixelBudget
from deployrt.vision.model import Model
from deployrt.vision.record import Record
from deployrt.vision.runner import Runner
from deployrt.vision.workers import Workers


class Served:
    def __init__(
        self,
        name: str,
        models: Sequence[Model[Any]],
        limits: ServerLimits,
        budget: PixelBudget,
        decoders: Workers,
        on_batch: Callable[[int], None],
    ) -> None:
        self.name, self.model, self.keywords = name, models[0], Keywords(name, models[0])
        self.replicas = [
            Replica(Caller(model, models), limits, on_batch, self._wake) for model in models
        ]
        for model in models:
            model.warm_up(model.settings_for())
        self._timeout = limits.max_inference_seconds
        self._runner = Runner(self.replicas, budget=budget, loaders=decoders, may_run=self._may_run)

    async def predict(self, request: Request, data: bytes, in_body: Mapping[str, Any]) -> Record:
        """Predict one encoded image, batched with those of other requests."""
        given = self.keywords.given(request.scope["query_string"], in_body)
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
