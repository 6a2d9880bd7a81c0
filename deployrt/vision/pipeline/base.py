"""What the host and device pipelines share."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Generic

import numpy as np

from deployrt.errors import InputError
from deployrt.formats.traced_batch import traced_batch
from deployrt.results.base import R
from deployrt.runtime.network import Network
from deployrt.vision.pipeline.inputs import Inputs
from deployrt.vision.pipeline.picture import Picture
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.tiles.hint import hint_if_shrunk

Stages = dict[str, Callable[[], object]]


class Pipeline(ABC, Generic[R]):
    """Thread-safe. Images of different tensor sizes never share a batch, since padding them to
    one size would change their results."""

    description: str

    def __init__(self, spec: ModelSpec, network: Network) -> None:
        self.spec, self.network, self.inputs = spec, network, Inputs(spec)
        self.network_seconds: list[float] | None = None
        most = network.max_batch or 1
        self.max_batch = min(most, traced_batch(network.info.metadata) or most)

    @abstractmethod
    def accept(self, image: Any) -> Picture:
        """Check one of the user's images."""

    @abstractmethod
    def run(self, batch: Sequence[Picture], settings: Hashable) -> Sequence[R]:
        """Run pictures of one tensor size, no more than the network takes at once."""

    @abstractmethod
    def stages(
        self, batch: Sequence[Picture], settings: Hashable, repeat: int
    ) -> AbstractContextManager[Stages]:
        """A frame's steps by name, to be timed apart. "network" is the floor for the whole frame.

        Each waits for its work. On the GPU it first queues it ``repeat`` times.
        """

    def run_many(
        self, batches: Iterable[Sequence[Picture]], settings: Hashable, borrow: bool
    ) -> Iterator[R]:
        """``borrow`` promises that no picture changes until its result is out."""
        for batch in filter(None, batches):
            yield from self.run(batch, settings)

    def warm_up(self, settings: Hashable, picture: Picture | None) -> None:
        """Set up now whatever the first batches of each size would wait for."""

    def predict(self, images: Iterable[Any], settings: Hashable) -> Iterator[R]:
        # Any other iterable may put each image where the one before it was.
        all_exist = isinstance(images, list | tuple) or hasattr(images, "shape")
        return self.run_many(self._batches(images, all_exist), settings, borrow=all_exist)

    def stream(self, frames: Iterable[Any], settings: Hashable) -> Iterator[R]:
        return self.run_many(([self.accept(frame)] for frame in frames), settings, borrow=False)

    def _batches(self, images: Iterable[Any], all_exist: bool) -> Iterator[list[Picture]]:
        """Takes and decodes an image only when its batch is next."""
        batch: list[Picture] = []
        for index, image in enumerate(images):
            try:
                picture = self.accept(image)
            except InputError as error:
                raise InputError(f"Image {index} of the batch: {error}") from error
            if batch and picture.geometry.canvas != batch[0].geometry.canvas:
                yield batch
                batch = []
            ends_batch = len(batch) + 1 == self.max_batch
            if not (ends_batch or all_exist or isinstance(image, str | bytes | os.PathLike)):
                if isinstance(picture.pixels, np.ndarray):
                    picture = picture._replace(pixels=picture.pixels.copy())
                else:  # Only a lane can copy it on the GPU.
                    ends_batch = True
            batch.append(picture)
            if ends_batch:
                yield batch
                batch = []
        if batch:
            yield batch

    def _picture(self, pixels: Any) -> Picture:
        size = pixels.shape[0], pixels.shape[1]
        picture = Picture(pixels, size, self.spec.preprocessing.geometry(*size))
        hint_if_shrunk(self.spec, picture)
        return picture
