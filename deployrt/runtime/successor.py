"""The backend that is being built while a model and its clones answer on another."""

from __future__ import annotations

import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

from deployrt.errors import BackendError, StateError
from deployrt.log import logger
from deployrt.report import Report

# How long the old networks are held, so that it is seldom a user's call that has to free one.
_LINGER_SECONDS = 1.0


class Follower(Protocol):
    """A ``Slot``."""

    network: Any
    rig: Any

    def rigged(self, network: Any) -> Any: ...
    def disagreement(self, rig: Any, reference: Any) -> str | None: ...
    def move_to(self, network: Any) -> None: ...


class Successor:
    """``start`` builds, loads and proves a network. It is told how to ask whether anyone waits."""

    def __init__(self, name: str, interim: Report, start: Callable[[Callable[[], bool]], Any]):
        self._name, self._interim, self._start = name, interim, start
        self._lock = threading.Lock()
        self._followers: weakref.WeakSet[Follower] = weakref.WeakSet()
        self._began: float | None = None
        self._settle: Callable[[Follower], None] | None = None  # Once the outcome is known.

    def follow(self, slot: Follower) -> None:
        with self._lock:
            settle = self._settle
            if settle is None:
                self._followers.add(slot)
            if self._began is None:
                self._began = time.monotonic()
                threading.Thread(target=self._run, name="deployrt-successor", daemon=True).start()
        if settle is not None:
            settle(slot)

    def _waiting(self) -> list[Follower]:
        with self._lock:
            return [slot for slot in self._followers if slot.network.guard.usable]

    def _run(self) -> None:
        try:
            network = self._start(lambda: bool(self._waiting()))
            self._compare(network)
        except Exception as error:  # Whatever it is, the model goes on as it was.
            self._conclude(self._staying(error))
            return
        seconds = time.monotonic() - (self._began or 0)
        old, new = self._interim.chosen.backend, network.report.chosen
        detail = f"{new.detail}, took over from {old} after {seconds:.0f} s"
        network.report = Report((replace(new, detail=detail),))
        old_rigs = [(slot.network, slot.rig) for slot in self._waiting()]
        self._conclude(self._moving(network))
        if old_rigs:
            logger.warning("%s now runs on %s", self._name, network.report.chosen)
            time.sleep(_LINGER_SECONDS)

    def _compare(self, network: Any) -> None:
        """On clones, so that no user's call waits for it."""
        for slot in self._waiting():
            try:
                reference = slot.rigged(slot.network.clone())
            except StateError:  # It was closed just now.
                continue
            if difference := slot.disagreement(slot.rigged(network.clone()), reference):
                old = self._interim.chosen.backend
                raise BackendError(f"Its results differ from those of {old}: {difference}")
            return

    def _conclude(self, settle: Callable[[Follower], None]) -> None:
        with self._lock:
            self._settle = settle
        for slot in self._waiting():
            settle(slot)

    def _moving(self, network: Any) -> Callable[[Follower], None]:
        name, interim = self._name, self._interim

        def move(slot: Follower) -> None:
            try:
                slot.move_to(network.clone())
            except Exception as error:  # The GPU may have room for only some of the clones.
                slot.network.report = _failed(name, interim, error, say=True)

        return move

    def _staying(self, error: Exception) -> Callable[[Follower], None]:
        report = _failed(self._name, self._interim, error, say=bool(self._waiting()))
        return lambda slot: setattr(slot.network, "report", report)


def _failed(name: str, interim: Report, error: Exception, say: bool) -> Report:
    reason, cure = getattr(error, "reason", str(error)), getattr(error, "cure", "")
    assert interim.building is not None
    failure = replace(interim.building, reason=reason, cure=cure, building=False)
    if say:
        logger.warning("%s stays on %s:\n  - %s", name, interim.chosen.backend, failure)
    return Report(tuple(failure if one.building else one for one in interim))
