"""Where a model keeps its network, so that a better one can take its place between two calls."""

from __future__ import annotations

import copy
import threading
import weakref
from typing import Generic, TypeVar

from deployrt.runtime.guard import Guard
from deployrt.runtime.network import Network

Rig = TypeVar("Rig")
AnySlot = TypeVar("AnySlot", bound="Slot")


class Slot(Generic[Rig]):
    """A call reads ``network`` or ``rig`` once, and finishes on what it read.

    The rig is whatever a subclass builds around the network, such as a pipeline.
    """

    def __init__(self, network: Network) -> None:
        self._lock = threading.Lock()
        self._retired: weakref.WeakSet[Guard] = weakref.WeakSet()
        self.network, self.rig = network, self.rigged(network)
        if network.successor is not None:
            network.successor.follow(self)

    def make_rig(self, network: Network) -> Rig:
        raise NotImplementedError

    def disagreement(self, rig: Rig, reference: Rig) -> str | None:
        """How two rigs' results differ. The backend's proof has compared their tensors already."""
        return None

    def hand_over(self, old: Rig, new: Rig) -> None:
        """Pass on whatever the user has set."""

    def rigged(self, network: Network) -> Rig:
        try:
            return self.make_rig(network)
        except BaseException:
            network.guard.close()
            raise

    def move_to(self, network: Network) -> None:
        """All slow work comes first. The old network is freed when no call is left on it."""
        rig = self.rigged(network)
        with self._lock:
            if not self.network.guard.usable:
                return network.guard.close()
            self._retired.add(self.network.guard)
            self.hand_over(self.rig, rig)
            self.network, self.rig = network, rig

    def clone(self: AnySlot) -> AnySlot:
        twin = copy.copy(self)
        Slot.__init__(twin, self.network.clone())
        return twin

    def close(self) -> None:
        if self.network.guard.usable:  # In a forked child, the lock may be held for good.
            with self._lock:
                for guard in (self.network.guard, *self._retired):
                    guard.close()


class BareSlot(Slot[None]):
    def make_rig(self, network: Network) -> None:
        return None
