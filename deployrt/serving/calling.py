"""Calling a model by its staged path, or by the methods that a program has put in its place."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from deployrt.ops.image.plan import Geometry
from deployrt.results.base import Result
from deployrt.serving.keywords import Given
from deployrt.vision.model import Model
from deployrt.vision.pipeline.picture import Picture

Batches = Iterable[Sequence[Picture]]

# A replaced method gets each image as it was sent, and so any may share its batch.
_UNPLACED = Geometry((0, 0), (1, 1), (0, 0), (0, 0), (0, 0), (0, 0), (1, 1))


class Caller:
    """One replica accepts the images of all its ``peers``, itself among them."""

    def __init__(self, model: Model[Any], peers: Sequence[Model[Any]]) -> None:
        self.model, self._peers = model, peers

    def accept(self, image: np.ndarray) -> Picture:
        if self._is_staged():
            return self.model.accept(image)
        return Picture(image, (image.shape[0], image.shape[1]), _UNPLACED)

    def results(self, batches: Batches, given: Given) -> Iterator[Result]:
        model, keywords = self.model, dict(given)
        if self._is_staged():
            settings = model.settings_for("call", **keywords)
            yield from model.run_many(self._split(batches), settings, True)
            return
        for batch in batches:
            images = [picture.pixels for picture in batch]
            if model.has_own_predict:
                results = list(model.batch_predict(images, **keywords))
            else:
                results = [model.predict(image, **keywords) for image in images]
            if len(results) != len(images):
                raise ValueError(f"batch_predict gave {len(results)} results for {len(images)}")
            yield from results

    def _is_staged(self) -> bool:
        return all(map(_is_as_made, self._peers))

    def _split(self, batches: Batches) -> Iterator[Sequence[Picture]]:
        for batch in batches:
            most = self.model.max_batch
            if batch and batch[0].geometry is _UNPLACED:  # The methods have since been put back.
                batch, most = [self.model.accept(picture.pixels) for picture in batch], 1
            for start in range(0, len(batch) or 1, most):  # An empty batch has its own meaning.
                yield batch[start : start + most]


def _is_as_made(model: Model[Any]) -> bool:
    # By its code's own module, since a decorator copies ``__module__``.
    module = getattr(model.batch_predict, "__globals__", {}).get("__name__", "")
    return model.has_own_predict and module.startswith("deployrt.")
