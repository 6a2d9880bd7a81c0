"""A started backend and the limits that it runs within. Internal to deployrt."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from deployrt.backends.base import LoadRequest, Session
from deployrt.chain import finish_building, start_backend
from deployrt.errors import BackendError, DeployRTError
from deployrt.report import Report
from deployrt.runtime.feeds import Feeds, batch_limits, check_shape
from deployrt.runtime.guard import Guard
from deployrt.runtime.successor import Successor
from deployrt.tensors import Shape


class Network:
    """Hold ``guard`` around every use of ``session`` and of the outputs of ``run``."""

    def __init__(self, request: LoadRequest, started: tuple[Session, Report] | None = None) -> None:
        self.request = request
        self.info = request.store.info
        self.session, self.report = started or start_backend(request)
        self.successor: Successor | None = None  # Clones share it.
        if building := self.report.building:
            start = partial(_built, request, building.backend)
            self.successor = Successor(request.store.source.name, self.report, start)
        self._ranges = request.shapes if self.session.ranges is None else self.session.ranges
        self.min_batch, self.max_batch = batch_limits(self.session, self.info.inputs, self._ranges)
        self._guard_session()

    def _guard_session(self) -> None:
        self.guard = Guard(self.request.store.source.name)
        self.guard.own(self.session.close)

    def check(self, shapes: Mapping[str, Shape]) -> None:
        for spec in self.info.inputs:
            check_shape(shapes[spec.name], spec, self._ranges.get(spec.name))

    def run(self, feeds: Feeds) -> Feeds:
        """The network's outputs, valid until the next call."""
        self.check({name: array.shape for name, array in feeds.items()})
        try:
            return self.session.infer(feeds)
        except DeployRTError:
            raise
        except Exception as error:  # Vendors raise their own types.
            raise BackendError(f"{self.report.chosen.backend} failed to run: {error}") from error

    def clone(self) -> Network:
        with self.guard:
            twin = copy.copy(self)
            twin.session = self.session.clone()
        twin._guard_session()
        return twin


def _built(request: LoadRequest, backend: str, wanted: Callable[[], bool]) -> Network:
    return Network(request, finish_building(replace(request, wanted=wanted), backend))
