"""What every model does, whatever its task."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Generic, TypeVar

from deployrt.report import Report
from deployrt.results.base import Result
from deployrt.vision.pipeline.base import Stages
from deployrt.vision.pipeline.decoder import Use
from deployrt.vision.pipeline.picture import Picture
from deployrt.vision.scoring import Scorer

R_co = TypeVar("R_co", bound=Result, covariant=True)
M = TypeVar("M", bound="Model[Any]")


class Model(ABC, Generic[R_co]):
    """Images in, results out. Threads may share a model; their calls then take turns.

    An image is a BGR array, a path, encoded bytes or a PIL image. On the fused GPU path it may
    also be a GPU array. The task's ``keywords``, where given, replace the model's own for a call.
    """

    task: ClassVar[str]
    spec: Any  # A ModelSpec, or a composite's CompositeSpec.
    _task_predict: ClassVar[Callable[..., Any]]  # ``predict``, as the task's class defines it.

    @abstractmethod
    def predict(self, image: Any, *values: Any, **keywords: Any) -> R_co:
        """The result for one image."""

    @abstractmethod
    def batch_predict(self, images: Iterable[Any], *values: Any, **keywords: Any) -> Sequence[R_co]:
        """One result per image, in order, each as ``predict`` gives it."""

    @abstractmethod
    def stream(self, frames: Iterable[Any], *values: Any, **keywords: Any) -> Iterator[R_co]:
        """One result per frame, in order. A frame's buffer may be reused for the next."""

    @property
    def has_own_predict(self) -> bool:
        """False if a program has replaced ``predict``, which ``run_many`` would bypass."""
        return self.predict == self._task_predict

    @property
    def labels(self) -> tuple[str, ...]:
        """Class names, by label id."""
        return self.spec.labels

    @property
    def keywords(self) -> Mapping[str, float]:
        """What a call or a request may override, with its value."""
        return self.spec.keywords

    def settings_for(self, use: Use = "call", **given: Any) -> Hashable:
        """The settings for ``use`` with the ``given`` keywords. None counts as not given."""
        return self.spec.settings_for(use, **given)

    @abstractmethod
    def accept(self, image: Any) -> Picture:
        """Decode and check an image, on any thread. An array is not copied."""

    @abstractmethod
    def run_many(
        self, batches: Iterable[Sequence[Picture]], settings: Hashable, borrow: bool
    ) -> Iterator[R_co]:
        """One result per picture, in order. A batch has one tensor size, and at most ``max_batch``
        pictures. On the GPU a result may come only after later batches were taken. An empty batch
        says that nothing waits, and brings out the oldest batch that is still running.

        ``borrow`` promises that no picture changes until its result is out.
        """

    @abstractmethod
    def warm_up(self, settings: Hashable, picture: Picture | None = None) -> None:
        """Prepare for batches of every size, of pictures as large as this one, so that none of
        them stalls a job. Only a GPU engine for batches has anything to prepare."""

    @abstractmethod
    def stages(
        self, picture: Picture, settings: Hashable, repeat: int = 1, batch: int = 1
    ) -> AbstractContextManager[Stages]:
        """A frame's steps by name, to be timed apart, in a ``batch`` of copies."""

    @classmethod
    @abstractmethod
    def scorer(cls, spec: Any, annotations: str | os.PathLike[str]) -> Scorer[R_co]:
        """Read the truth in the task's usual format, and match it with the spec's labels."""

    @property
    @abstractmethod
    def max_batch(self) -> int:
        """The most pictures that are worth running at once."""

    @property
    def calls_at_once(self) -> int:
        """So many clones, this model among them, must be at work to use all of its cores."""
        return 1

    @property
    @abstractmethod
    def report(self) -> Report:
        """Every backend that was tried, and why it was or was not used."""

    @property
    @abstractmethod
    def pipeline(self) -> str:
        """Says where the work before and after the network runs."""

    @property
    @abstractmethod
    def initialized(self) -> bool:
        """True until the model is closed. A model that cannot load raises instead."""

    @abstractmethod
    def clone(self: M) -> M:
        """A model that shares the weights and can run at the same time as this one."""

    @abstractmethod
    def close(self) -> None:
        """Free the backend and all buffers. Any later use raises ``StateError``."""

    def __enter__(self: M) -> M:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
