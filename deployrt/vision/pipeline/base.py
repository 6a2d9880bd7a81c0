"""What the host and device pipelines share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from deployrt.errors import InputError
from deployrt.ops.image.plan import Geometry, Size
from deployrt.ops.nms.candidates import Rows
from deployrt.ops.nms.mapping import BoxMapping
from deployrt.ops.nms.settings import NmsSettings
from deployrt.runtime.network import Network
from deployrt.vision.detection.decoder import BoxDecoder
from deployrt.vision.pipeline.inputs import Inputs
from deployrt.vision.pipeline.spec import ModelSpec


class Picture(NamedTuple):
    """A checked image, ready for a pipeline."""

    pixels: Any  # BGR uint8 [H, W, 3]: a NumPy array, or for the device pipeline a DeviceArray.
    size: Size  # Of the original, as the pixels may be resized already.
    geometry: Geometry


def box_mapping(head: BoxDecoder, picture: Picture) -> BoxMapping:
    (height, width), geometry = picture.size, picture.geometry
    clip_to = picture.size if head.clip else (0, 0)
    if head.space == "network":
        return BoxMapping(geometry.offset, geometry.scale_factor, clip_to)
    return BoxMapping((0, 0), (1 / height, 1 / width) if head.space == "unit" else (1, 1), clip_to)


class Pipeline(ABC):
    """Thread-safe. Images of different tensor sizes never share a batch, since padding them to
    one size would change their results."""

    description: str

    def __init__(self, spec: ModelSpec, network: Network) -> None:
        self.spec, self.network, self.inputs = spec, network, Inputs(spec)
        self.network_seconds: list[float] | None = None

    @abstractmethod
    def accept(self, image: Any) -> Picture:
        """Check one of the user's images."""

    @abstractmethod
    def run(self, batch: Sequence[Picture], nms: NmsSettings) -> list[Rows]:
        """Run pictures of one tensor size, no more than the network takes at once."""

    def run_many(
        self, batches: Iterable[Sequence[Picture]], nms: NmsSettings, borrow: bool
    ) -> Iterator[Rows]:
        """``borrow`` promises that no picture changes until the last result is out."""
        for batch in batches:
            yield from self.run(batch, nms)

    def predict(self, images: Iterable[Any], nms: NmsSettings) -> list[Rows]:
        pictures = []
        for index, image in enumerate(images):
            try:
                pictures.append(self.accept(image))
            except InputError as error:
                raise InputError(f"Image {index} of the batch: {error}") from error
        return list(self.run_many(self._batches(pictures), nms, borrow=True))

    def stream(self, frames: Iterable[Any], nms: NmsSettings) -> Iterator[Rows]:
        return self.run_many(([self.accept(frame)] for frame in frames), nms, borrow=False)

    def _batches(self, pictures: Sequence[Picture]) -> Iterator[list[Picture]]:
        batch: list[Picture] = []
        for picture in pictures:
            full = len(batch) == (self.network.max_batch or 1)
            if batch and (full or picture.geometry.canvas != batch[0].geometry.canvas):
                yield batch
                batch = []
            batch.append(picture)
        if batch:
            yield batch

    def filled(self, batch: Sequence[Picture]) -> Sequence[Picture]:
        """Repeat the last picture for a network with a fixed batch size."""
        return [*batch, *[batch[-1]] * (self.network.min_batch - len(batch))]

    def _picture(self, pixels: np.ndarray) -> Picture:
        size = pixels.shape[0], pixels.shape[1]
        return Picture(pixels, size, self.spec.preprocessing.geometry(*size))
