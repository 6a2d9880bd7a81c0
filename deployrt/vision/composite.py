"""A model that is made of other models."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from deployrt.cuda.arrays import is_on_gpu
from deployrt.errors import InputError
from deployrt.media.images import to_bgr
from deployrt.ops.image.base import stretched
from deployrt.ops.image.plan import Size
from deployrt.report import Report
from deployrt.results.base import R
from deployrt.vision.composite_spec import CompositeSpec
from deployrt.vision.model import Model
from deployrt.vision.network_model import NetworkModel
from deployrt.vision.pipeline.base import Stages
from deployrt.vision.pipeline.picture import Picture
from deployrt.vision.streaming import sourced, stream_results

C = TypeVar("C", bound="Composite[Any]")
Part = NetworkModel[Any]


class Composite(Model[R]):
    """A subclass writes ``run_one`` and ``scorer``, and keeps all that it knows in its spec."""

    parts: tuple[Part, ...]  # Each is a plain model, which also runs alone.

    def __init__(self, spec: CompositeSpec[Any], parts: Iterable[Part]) -> None:
        """``parts`` are shared, not copied: a change to one shows here, and closing closes them."""
        self._spec, self.parts = spec, tuple(parts)

    @classmethod
    def of_parts(cls: type[C], spec: CompositeSpec[Any], parts: Iterable[Part]) -> C:
        model = cls.__new__(cls)
        Composite.__init__(model, spec, parts)
        return model

    @abstractmethod
    def run_one(self, pixels: np.ndarray, settings: Any) -> R:
        """The result for one BGR image. It gives the parts their work through ``run_part``."""

    def run_part(self, part: Part, images: Iterable[Any], settings: Hashable = None) -> list[Any]:
        """The part's result for each image, in order, with its own settings unless some are given.
        Images of one tensor size share batches, wherever they stand."""
        pictures = [part.accept(image) for image in images]
        alike: dict[Size, list[int]] = {}
        for index, picture in enumerate(pictures):
            alike.setdefault(picture.geometry.canvas, []).append(index)
        most = part.max_batch
        groups = [one[at : at + most] for one in alike.values() for at in range(0, len(one), most)]
        batches = ([pictures[index] for index in group] for group in groups)
        found = part.run_many(batches, part.spec.settings if settings is None else settings, True)
        by_index = dict(zip((index for group in groups for index in group), found, strict=True))
        return [by_index[index] for index in range(len(pictures))]

    @property
    def spec(self) -> CompositeSpec[Any]:
        if any(one.spec is not known for one, known in zip(self.parts, self._spec.parts)):  # noqa: B905
            self._spec = replace(self._spec, parts=tuple(one.spec for one in self.parts))
        return self._spec

    @spec.setter
    def spec(self, spec: CompositeSpec[Any]) -> None:
        self._spec = spec

    def predict(self, image: Any, **keywords: Any) -> R:
        return sourced(self._result(self.accept(image), self.settings_for(**keywords)), image)

    _task_predict = predict

    def batch_predict(self, images: Iterable[Any], **keywords: Any) -> list[R]:
        self.parts[0]._check_several(images)
        settings, results = self.settings_for(**keywords), []
        for index, image in enumerate(images):
            try:
                results.append(sourced(self._result(self.accept(image), settings), image))
            except InputError as error:
                raise InputError(f"Image {index} of the batch: {error}") from error
        return results

    def stream(self, frames: Iterable[Any], **keywords: Any) -> Iterator[R]:
        settings = self.settings_for(**keywords)

        def run(images: Iterable[Any]) -> Iterator[R]:
            return (self._result(self.accept(image), settings) for image in images)

        return stream_results(self, frames, settings, run, self.parts[0]._check_several)

    def _result(self, picture: Picture, settings: Hashable) -> R:
        result = self.run_one(picture.pixels, settings)
        result.names = self._spec.labels
        return result

    def accept(self, image: Any) -> Picture:
        if is_on_gpu(image):
            raise InputError(
                f"The image is on the GPU, but {type(self).__name__} cuts it up on the CPU. "
                "Copy the image to the host first."
            )
        pixels = to_bgr(image)
        size = pixels.shape[0], pixels.shape[1]
        return Picture(pixels, size, stretched(size, size))

    def run_many(
        self, batches: Iterable[Sequence[Picture]], settings: Hashable, borrow: bool
    ) -> Iterator[R]:
        return (self._result(picture, settings) for batch in batches for picture in batch)

    def warm_up(self, settings: Hashable, picture: Picture | None = None) -> None:
        for part in self.parts:
            part.warm_up(part.spec.settings)

    @contextmanager
    def stages(
        self, picture: Picture, settings: Hashable, repeat: int = 1, batch: int = 1
    ) -> Iterator[Stages]:
        """A stage for each part, which does all the work that this picture gives it."""
        calls: list[tuple[Part, list[Any], Hashable]] = []

        def record(part: Part, images: Iterable[Any], settings: Hashable = None) -> list[Any]:
            calls.append((part, list(images), settings))
            return self.run_part(*calls[-1])

        def replay(part: Part) -> object:
            return [self.run_part(*call) for call in calls * batch if call[0] is part]

        spy = self.of_parts(self.spec, self.parts)
        vars(spy).update(run_part=record)
        spy.run_one(picture.pixels, settings)
        roles = zip(self.spec.roles, self.parts, strict=True)
        yield {role: partial(replay, part) for role, part in roles}

    @property
    def max_batch(self) -> int:
        return 1  # The batches are of its pieces.

    @property
    def report(self) -> Report:
        """That of the part which had to try the most backends. Each part has its own."""
        return max((part.report for part in self.parts), key=len)

    @property
    def pipeline(self) -> str:
        return "; ".join(
            f"{role} on {part.report.chosen.backend}, {part.pipeline}"
            for role, part in zip(self.spec.roles, self.parts, strict=True)
        )

    @property
    def initialized(self) -> bool:
        return all(part.initialized for part in self.parts)

    def clone(self: C) -> C:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), parts=tuple(part.clone() for part in self.parts))
        return twin

    def close(self) -> None:
        with ExitStack() as parts:
            for part in self.parts:
                parts.callback(part.close)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).of_parts, (self.spec, self.parts)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {', '.join(map(repr, self.parts))}>"
