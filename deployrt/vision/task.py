"""An item on its way through a runner, and the one that a server waits for."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import suppress
from pathlib import Path
from typing import Any

from deployrt.errors import InputError
from deployrt.media.frames import Frame
from deployrt.media.items import Item
from deployrt.media.memory import OutOfMemory, decoding, is_out_of_memory
from deployrt.vision.budget import PixelBudget
from deployrt.vision.pipeline.picture import Picture
from deployrt.vision.record import Record


class Task(ABC):
    picture: Picture | None = None
    pixels_taken = 0  # From the budget.
    keeps_pixels = False

    def __init__(self, item: Item, settings: Hashable, budget: PixelBudget) -> None:
        self.record, self.settings, self.budget = Record(item), settings, budget

    @abstractmethod
    def is_wanted(self) -> bool:
        """If not, it has been dealt with, and the runner just forgets it."""

    @abstractmethod
    def reserve(self, height: int, width: int) -> None:
        """Wait for room in the budget."""

    @abstractmethod
    def settle(self, failure: BaseException | None = None) -> None:
        """The record is whole, unless there was a ``failure`` that is not the item's own."""

    def begin(self) -> bool:
        """A replica is about to take it. Returns whether it is still wanted."""
        return self.is_wanted()

    def load(self, accept: Callable[[Any], Picture]) -> None:
        decoding.before = self.reserve
        try:
            load = self.record.item.load
            # The model converts a frame's colours, which a GPU does faster.
            pixels: Any = load if isinstance(load, Frame) and not self.keeps_pixels else load()
            picture = accept(pixels)
        finally:
            decoding.before = None
        self.reserve(*picture.size)  # For pixels that came with no header.
        self.picture, self.record.size = picture, picture.size
        if self.keeps_pixels:
            self.record.pixels = pixels

    def succeed(self, result: object) -> None:
        self.picture, self.record.result = None, result
        self.settle()

    def fail(self, error: BaseException) -> None:
        """Make an error of the item's own its record's, with the file's name in it."""
        self.picture, source = None, self.record.item.source
        if is_out_of_memory(error):
            self.record.error = OutOfMemory.of(source or "the image")
        elif isinstance(error, InputError):
            # A new one, since the traceback holds the pixels.
            named = Path(source).name in str(error)
            self.record.error = InputError(str(error) if named else f"{source}: {error}")
        self.settle(None if self.record.error else error)


class Request(Task):
    """Whoever holds its future may cancel that or fail it, which frees the pixels."""

    def __init__(self, item: Item, settings: Hashable, budget: PixelBudget) -> None:
        super().__init__(item, settings, budget)
        self.future: Future[Record] = Future()
        self._is_over = False
        self._counting = threading.Lock()

    def is_wanted(self) -> bool:
        return not self._is_over

    def reserve(self, height: int, width: int) -> None:
        if self.pixels_taken:
            return
        if height * width > self.budget.max_pixels:
            raise InputError(
                f"The image is {width}x{height}, above this server's limit of "
                f"{self.budget.max_pixels:,} pixels. Send a smaller one."
            )
        self.budget.take(height * width, lambda: self._is_over)
        with self._counting:
            if not self._is_over:
                self.pixels_taken = height * width
                return
        self.budget.release(height * width)
        raise CancelledError

    def begin(self) -> bool:
        try:
            return not self._is_over and self.future.set_running_or_notify_cancel()
        except RuntimeError:  # It has just been failed.
            return False

    def settle(self, failure: BaseException | None = None) -> None:
        with suppress(InvalidStateError):  # It was cancelled, or has been failed.
            if failure is None:
                self.future.set_result(self.record)
            else:
                self.future.set_exception(failure)

    def end(self) -> None:
        """Once the future is done. A queue may hold this task for a while yet, but not its data."""
        with self._counting:
            self._is_over = True
        self.record = Record(Item(self.record.item.source, bytes))
        self.budget.release(self.pixels_taken)
