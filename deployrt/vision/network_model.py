"""A model that is one network, with the work before and after it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

from deployrt.backends.base import LoadRequest
from deployrt.chain.free_batch import with_free_batch
from deployrt.compat.inner.model import FastDeployMethods
from deployrt.errors import InputError, OptionError
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.option import Device, RuntimeOption
from deployrt.report import Report
from deployrt.results.base import R
from deployrt.runtime.core import Runtime, own_copy
from deployrt.runtime.network import Network
from deployrt.tensors import ShapeRange
from deployrt.vision.model import Model
from deployrt.vision.pipeline.base import Pipeline, Stages
from deployrt.vision.pipeline.inputs import Inputs
from deployrt.vision.pipeline.picture import Picture
from deployrt.vision.pipeline.slot import PipelineSlot
from deployrt.vision.pipeline.spec import ModelSpec
from deployrt.vision.streaming import each_sourced, sourced, stream_results

N = TypeVar("N", bound="NetworkModel[Any]")


class NetworkModel(FastDeployMethods, Model[R]):
    """A task's class adds ``predict``, ``batch_predict`` and ``stream`` with its own keywords."""

    spec: ModelSpec
    runtime: Runtime  # The bare network.
    _batch_on_gpu: ClassVar[int] = 1  # For a backend that builds for no batch size of its own.

    def __init__(self, spec: ModelSpec, option: RuntimeOption | None = None) -> None:
        inputs, option = Inputs(spec), own_copy(option)
        request = LoadRequest(spec.store, option, self._ranges(inputs, option), inputs.sample)
        self._attach(spec, PipelineSlot(spec, Network(with_free_batch(request))))

    def _ranges(self, inputs: Inputs, option: RuntimeOption) -> dict[str, ShapeRange]:
        return inputs.ranges(self._batch_on_gpu if option.device == Device.GPU else 1)

    @classmethod
    def from_spec(cls: type[N], spec: ModelSpec, option: RuntimeOption | None = None) -> N:
        model = cls.__new__(cls)
        NetworkModel.__init__(model, spec, option)
        return model

    def _attach(self, spec: ModelSpec, slot: PipelineSlot) -> None:
        self.spec, self._slot, self.runtime = spec, slot, Runtime._around(slot)

    @property
    def _pipeline(self) -> Pipeline[R]:
        """All that depends on the backend. A call reads it once, and so stays on one backend."""
        return self._slot.rig

    def _predict(self, settings: Hashable, image: Any, im: Any, input_image: Any) -> R:
        """``im`` and ``input_image`` are FastDeploy's names for the image."""
        if image is None:
            image = im if input_image is None else input_image
        elif input_image is not None:
            raise OptionError("Pass the image once: as image or as input_image")
        pipeline = self._pipeline
        (result,) = pipeline.run([pipeline.accept(image)], settings)
        result.names = self.spec.labels
        return sourced(result, image)

    def _batch_predict(self, images: Iterable[Any], settings: Hashable) -> list[R]:
        self._check_several(images)
        results = list(self._named(self._pipeline.predict(images, settings)))
        return each_sourced(results, images)

    def _stream(self, frames: Iterable[Any], settings: Hashable) -> Iterator[R]:
        def run(images: Iterable[Any]) -> Iterator[R]:
            return self._named(self._slot.across_moves(images, lambda p, x: p.stream(x, settings)))

        return stream_results(self, frames, settings, run, self._check_several)

    def _check_several(self, images: Iterable[Any]) -> None:
        with self._pipeline.network.guard:  # Even with no images, a closed model says so.
            pass
        one_array = hasattr(images, "shape") and len(images.shape) in (2, 3)
        if one_array or isinstance(images, str | bytes) or not isinstance(images, Iterable):
            raise InputError(
                f"Expected several images, not one {type(images).__name__}. Use predict for one."
            )

    def _named(self, results: Iterator[R]) -> Iterator[R]:
        for result in results:
            result.names = self.spec.labels
            yield result

    def accept(self, image: Any) -> Picture:
        return self._pipeline.accept(image)

    def run_many(
        self, batches: Iterable[Sequence[Picture]], settings: Hashable, borrow: bool
    ) -> Iterator[R]:
        return self._named(
            self._slot.across_moves(batches, lambda p, x: p.run_many(x, settings, borrow))
        )

    def warm_up(self, settings: Hashable, picture: Picture | None = None) -> None:
        self._pipeline.warm_up(settings, picture)

    def stages(
        self, picture: Picture, settings: Hashable, repeat: int = 1, batch: int = 1
    ) -> AbstractContextManager[Stages]:
        return self._pipeline.stages([picture] * batch, settings, repeat)

    @property
    def preprocessing(self) -> Preprocessing:
        return self.spec.preprocessing

    @preprocessing.setter
    def preprocessing(self, preprocessing: Preprocessing) -> None:
        if preprocessing == self.spec.preprocessing:
            return
        spec = replace(self.spec, preprocessing=preprocessing)
        inputs, slot, old = Inputs(spec), self._slot, self._pipeline
        shapes = self._ranges(inputs, old.network.request.option)
        request = replace(old.network.request, shapes=shapes, sample=inputs.sample)
        with old.network.guard:
            network = old.network.clone() if request == old.network.request else Network(request)
            self._attach(spec, PipelineSlot(spec, network))
        self.network_seconds = old.network_seconds
        slot.close()

    @property
    def max_batch(self) -> int:
        return self._pipeline.max_batch

    @property
    def calls_at_once(self) -> int:
        return self._pipeline.network.session.calls_at_once

    @property
    def report(self) -> Report:
        return self.runtime.report

    @property
    def runtime_option(self) -> RuntimeOption:
        return self.runtime.option

    @property
    def pipeline(self) -> str:
        return self._pipeline.description

    @property
    def initialized(self) -> bool:
        return self._pipeline.network.guard.usable

    @property
    def network_seconds(self) -> list[float] | None:
        """Set it to a list to collect each run's time: on the fused path, from upload to result."""
        return self._pipeline.network_seconds

    @network_seconds.setter
    def network_seconds(self, times: list[float] | None) -> None:
        self._pipeline.network_seconds = times

    def clone(self: N) -> N:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._attach(self.spec, self._slot.clone())
        return twin

    def close(self) -> None:
        self.runtime.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_spec, (self.spec, self.runtime_option)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.spec.store.source.name} on {self.runtime.backend}>"
