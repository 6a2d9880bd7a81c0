"""The methods that every model has for FastDeploy's programs."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from deployrt.compat.inner.runtime import profile
from deployrt.compat.inner.tensor import TensorInfo

_FASTDEPLOY_NAMES = {
    "YOLOv5": "yolov5",
    "YOLOv8": "yolov8",
    "PaddleClasModel": "PaddleClas/Model",
}
_USUAL_VIEWS = {"detect": "PaddleDet", "classify": "PaddleClas"}
_WARMUP_SHARE = 0.2
_PROFILE_IMAGE = (480, 640, 3)


class _Spec(Protocol):
    @property
    def family(self) -> str: ...


class _Runtime(Protocol):
    def num_inputs(self) -> int: ...
    def num_outputs(self) -> int: ...
    def get_input_info(self, index: int) -> TensorInfo: ...
    def get_output_info(self, index: int) -> TensorInfo: ...


class _Owner(Protocol):
    """What these methods need of the model that inherits them."""

    network_seconds: list[float] | None

    @property
    def task(self) -> str: ...
    @property
    def spec(self) -> _Spec: ...
    @property
    def runtime(self) -> _Runtime: ...
    @property
    def runtime_option(self) -> Any: ...
    def predict(self, image: Any) -> object: ...
    def model_name(self) -> str: ...


def _view(model: _Owner, kind: str) -> Any:
    from deployrt.compat.inner import classifiers, postprocessors, preprocessors

    views = vars(classifiers) | vars(postprocessors) | vars(preprocessors)
    return views.get(model.spec.family + kind, views[_USUAL_VIEWS[model.task] + kind]).of(model)


class FastDeployMethods:
    network_seconds: list[float] | None

    def model_name(self: _Owner) -> str:
        family = self.spec.family
        return _FASTDEPLOY_NAMES.get(family, family)

    @property
    def preprocessor(self: _Owner) -> Any:
        """FastDeploy's view of ``preprocessing``."""
        return _view(self, "Preprocessor")

    @property
    def postprocessor(self: _Owner) -> Any:
        """FastDeploy's view of the settings."""
        return _view(self, "Postprocessor")

    def num_inputs_of_runtime(self: _Owner) -> int:
        return self.runtime.num_inputs()

    def num_outputs_of_runtime(self: _Owner) -> int:
        return self.runtime.num_outputs()

    def input_info_of_runtime(self: _Owner, index: int) -> TensorInfo:
        return self.runtime.get_input_info(index)

    def output_info_of_runtime(self: _Owner, index: int) -> TensorInfo:
        return self.runtime.get_output_info(index)

    def enable_record_time_of_runtime(self: _Owner) -> None:
        self.network_seconds = []

    def disable_record_time_of_runtime(self: _Owner) -> None:
        self.network_seconds = None

    def print_statis_info_of_runtime(self: _Owner) -> dict[str, float]:
        """Print and return the recorded seconds. The first fifth of the runs count as warm-up."""
        times = self.network_seconds or []
        warmup = int(len(times) * _WARMUP_SHARE)
        rest = times[warmup:]
        mean = sum(rest) / len(rest) if rest else 0.0
        print(  # noqa: T201
            f"{self.model_name()}: {len(times)} runs in {sum(times):.4f} s, "
            f"{mean * 1000:.3f} ms each after a warm-up of {warmup}"
        )
        return {
            "avg_time": mean,
            "iterations": len(times),
            "remain_time": sum(rest),
            "total_time": sum(times),
            "warmup_iter": warmup,
            "warmup_time": sum(times[:warmup]),
        }

    def get_profile_time(self: _Owner) -> float:
        """Run a grey image as ``enable_profiling`` said, and return the network's mean seconds."""
        image = np.full(_PROFILE_IMAGE, 128, np.uint8)
        times: list[float] = []

        def timed() -> float:
            self.predict(image)
            return times[-1]

        recorded, self.network_seconds = self.network_seconds, times
        try:
            return profile(self.runtime_option, timed)
        finally:
            self.network_seconds = recorded
