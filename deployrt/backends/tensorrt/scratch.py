"""The device memory in which a network keeps its intermediate tensors while it runs."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from deployrt.cuda.driver import DeviceMemory, Driver


@dataclass(eq=False)
class _Block:
    turn: Hashable
    size: int
    memory: DeviceMemory
    users: int = 0


class Scratch:
    """Contexts that take turns share a block, since it holds nothing between runs."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._blocks: list[_Block] = []

    @contextmanager
    def lend(self, turn: Hashable, size: int) -> Iterator[int]:
        """The address of at least ``size`` bytes. The driver's context must be current."""
        block = next((one for one in self._blocks if one.turn == turn and one.size >= size), None)
        if block is None:
            block = _Block(turn, size, self._driver.allocate(size))
            self._blocks.append(block)
        block.users += 1
        try:
            yield block.memory.pointer
        finally:
            block.users -= 1
            if not block.users:
                self._blocks.remove(block)
                block.memory.close()
