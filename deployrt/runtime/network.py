"""A started backend and the limits that it runs within. Internal to deployrt."""

from __future__ import annotations

import copy
from collections.abc import Mapping

from deployrt.backends.base import LoadRequest
from deployrt.chain import start_backend
from deployrt.errors import BackendError, DeployRTError
from deployrt.runtime.feeds import Feeds, batch_limits, check_shape
from deployrt.runtime.guard import Guard
from deployrt.tensors import Shape


class Network:
    """Hold ``guard`` around every use of ``session`` and of the outputs of ``run``."""

    def __init__(self, request: LoadRequest) -> None:
        self.request = request
        self.info = request.store.info
        self.session, self.report = start_backend(request)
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
