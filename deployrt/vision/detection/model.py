"""What every model class does."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from numbers import Real
from typing import Any, TypeVar

from deployrt.backends.base import LoadRequest
from deployrt.compat.inner.model import FastDeployMethods
from deployrt.errors import InputError, OptionError
from deployrt.log import warn_once
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.nms.settings import NmsSettings
from deployrt.option import RuntimeOption
from deployrt.report import Report
from deployrt.results.detection import DetectionResult
from deployrt.runtime.core import Runtime, own_copy
from deployrt.runtime.network import Network
from deployrt.vision.pipeline import open_pipeline
from deployrt.vision.pipeline.inputs import Inputs
from deployrt.vision.pipeline.spec import ModelSpec

Self = TypeVar("Self", bound="Detector")


class Detector(FastDeployMethods):
    """Images in, boxes out. Threads may share a model; their calls then take turns.

    An image is a BGR array, a path, encoded bytes or a PIL image. On the fused GPU path it may
    also be a GPU array. The thresholds, where given, replace the model's own for that call.
    """

    def __init__(self, spec: ModelSpec, option: RuntimeOption | None = None) -> None:
        request = LoadRequest(spec.store, own_copy(option), Inputs(spec).ranges())
        self._attach(spec, Network(request))

    @classmethod
    def from_spec(cls: type[Self], spec: ModelSpec, option: RuntimeOption | None = None) -> Self:
        model = cls.__new__(cls)
        Detector.__init__(model, spec, option)
        return model

    def _attach(self, spec: ModelSpec, network: Network) -> None:
        try:
            self._pipeline = open_pipeline(spec, network)
        except BaseException:
            network.guard.close()
            raise
        self.spec, self.runtime = spec, Runtime._around(network)

    def predict(
        self,
        image: Any = None,
        conf_threshold: float | None = None,
        nms_iou_threshold: float | None = None,
        *,
        im: Any = None,
    ) -> DetectionResult:
        """Detect objects in one image. ``im`` is FastDeploy's name for it."""
        pipeline, nms = self._pipeline, self._settings(conf_threshold, nms_iou_threshold)
        (rows,) = pipeline.run([pipeline.accept(im if image is None else image)], nms)
        return DetectionResult.from_arrays(*rows, self.spec.labels)

    def batch_predict(
        self,
        images: Iterable[Any],
        conf_threshold: float | None = None,
        nms_iou_threshold: float | None = None,
    ) -> list[DetectionResult]:
        """One result per image, in order, each as ``predict`` gives it."""
        nms = self._settings(conf_threshold, nms_iou_threshold)
        found = self._pipeline.predict(self._several(images), nms)
        return [DetectionResult.from_arrays(*rows, self.spec.labels) for rows in found]

    def stream(
        self,
        frames: Iterable[Any],
        conf_threshold: float | None = None,
        nms_iou_threshold: float | None = None,
    ) -> Iterator[DetectionResult]:
        """One result per frame, in order. On the GPU several frames are in flight, so a result
        may come only after later frames were taken. A frame's buffer may be reused for the next."""
        nms = self._settings(conf_threshold, nms_iou_threshold)
        found = self._pipeline.stream(self._several(frames), nms)
        return (DetectionResult.from_arrays(*rows, self.spec.labels) for rows in found)

    def _several(self, images: Iterable[Any]) -> Iterable[Any]:
        with self._pipeline.network.guard:  # Even with no images, a closed model says so.
            pass
        one_array = hasattr(images, "shape") and len(images.shape) in (2, 3)
        if one_array or isinstance(images, str | bytes) or not isinstance(images, Iterable):
            raise InputError(
                f"Expected several images, not one {type(images).__name__}. Use predict for one."
            )
        return images

    def _settings(self, conf: float | None, iou: float | None) -> NmsSettings:
        if conf is None and iou is None:
            return self.spec.settings
        for name, value in (("conf_threshold", conf), ("nms_iou_threshold", iou)):
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= 1):
                raise OptionError(f"{name} must be a number from 0 to 1, not {value!r}")
        name, nms = self.spec.store.source.name, self.spec.settings
        if iou is not None and (self.spec.decoder.is_final or nms.method != "hard"):
            reason = (
                "matrix NMS has none" if nms.method == "matrix" else "deployrt runs no NMS for it"
            )
            warn_once(f"nms_iou_threshold has no effect on {name}: {reason}")
        if self.spec.decoder.is_final and conf is not None and conf < nms.score_threshold:
            warn_once(f"{name} applies its own score threshold, which conf_threshold cannot lower")
        return _with_thresholds(nms, conf, iou)

    @property
    def labels(self) -> tuple[str, ...]:
        """Class names, by label id."""
        return self.spec.labels

    @property
    def nms(self) -> NmsSettings:
        return self.spec.settings

    @nms.setter
    def nms(self, settings: NmsSettings) -> None:
        if not isinstance(settings, NmsSettings):
            raise OptionError("Set nms to dataclasses.replace(model.nms, ...)")
        self.spec = replace(self.spec, settings=settings)

    @property
    def preprocessing(self) -> Preprocessing:
        return self.spec.preprocessing

    @preprocessing.setter
    def preprocessing(self, preprocessing: Preprocessing) -> None:
        if preprocessing == self.spec.preprocessing:
            return
        spec, old = replace(self.spec, preprocessing=preprocessing), self._pipeline
        request = replace(old.network.request, shapes=Inputs(spec).ranges())
        with old.network.guard:
            self._attach(
                spec, old.network.clone() if request == old.network.request else Network(request)
            )
        self.network_seconds = old.network_seconds
        old.network.guard.close()

    @property
    def report(self) -> Report:
        """Every backend that was tried, and why it was or was not used."""
        return self.runtime.report

    @property
    def runtime_option(self) -> RuntimeOption:
        return self.runtime.option

    @property
    def pipeline(self) -> str:
        """Says where preprocessing and NMS run."""
        return self._pipeline.description

    @property
    def network_seconds(self) -> list[float] | None:
        """Set it to a list to collect each run's time: on the fused path, from upload to result."""
        return self._pipeline.network_seconds

    @network_seconds.setter
    def network_seconds(self, times: list[float] | None) -> None:
        self._pipeline.network_seconds = times

    def clone(self: Self) -> Self:
        """A model that shares the weights and can run at the same time as this one."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._attach(self.spec, self._pipeline.network.clone())
        return twin

    def close(self) -> None:
        """Free the backend and all buffers. Any later use raises ``StateError``."""
        self.runtime.close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_spec, (self.spec, self.runtime_option)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.spec.store.source.name} on {self.runtime.backend}>"


@lru_cache(maxsize=64)
def _with_thresholds(nms: NmsSettings, conf: float | None, iou: float | None) -> NmsSettings:
    if conf is not None:
        # Matrix NMS lowers scores, so the threshold applies to its results too.
        post = float(conf) if nms.method == "matrix" else nms.post_threshold
        nms = replace(nms, score_threshold=float(conf), post_threshold=post)
    return nms if iou is None else replace(nms, iou_threshold=float(iou))
