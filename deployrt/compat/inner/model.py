"""The methods that every model has for FastDeploy's programs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from deployrt.compat.inner.runtime import profile
from deployrt.compat.inner.tensor import TensorInfo

if TYPE_CHECKING:
    from deployrt.vision.detection.model import Detector

_FASTDEPLOY_NAMES = {"YOLOv5": "yolov5", "YOLOv8": "yolov8"}
_WARMUP_SHARE = 0.2
_PROFILE_IMAGE = (480, 640, 3)


class FastDeployMethods:
    @property
    def _detector(self) -> Detector:
        return cast("Detector", self)

    def model_name(self) -> str:
        family = self._detector.spec.family
        return _FASTDEPLOY_NAMES.get(family, family)

    @property
    def initialized(self) -> bool:
        """True until the model is closed. A model that cannot load raises instead."""
        return self._detector.runtime._network.guard.usable

    @property
    def preprocessor(self) -> Any:
        """FastDeploy's view of ``preprocessing``."""
        from deployrt.compat.inner import preprocessors

        name = self._detector.spec.family + "Preprocessor"
        return getattr(preprocessors, name, preprocessors.PaddleDetPreprocessor).of(self)

    @property
    def postprocessor(self) -> Any:
        """FastDeploy's view of ``nms``."""
        from deployrt.compat.inner import postprocessors

        name = self._detector.spec.family + "Postprocessor"
        return getattr(postprocessors, name, postprocessors.PaddleDetPostprocessor).of(self)

    def num_inputs_of_runtime(self) -> int:
        return self._detector.runtime.num_inputs()

    def num_outputs_of_runtime(self) -> int:
        return self._detector.runtime.num_outputs()

    def input_info_of_runtime(self, index: int) -> TensorInfo:
        return self._detector.runtime.get_input_info(index)

    def output_info_of_runtime(self, index: int) -> TensorInfo:
        return self._detector.runtime.get_output_info(index)

    def enable_record_time_of_runtime(self) -> None:
        self._detector.network_seconds = []

    def disable_record_time_of_runtime(self) -> None:
        self._detector.network_seconds = None

    def print_statis_info_of_runtime(self) -> dict[str, float]:
        """Print and return the recorded seconds. The first fifth of the runs count as warm-up."""
        times = self._detector.network_seconds or []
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

    def get_profile_time(self) -> float:
        """Run a grey image as ``enable_profiling`` said, and return the network's mean seconds."""
        model, image = self._detector, np.full(_PROFILE_IMAGE, 128, np.uint8)
        times: list[float] = []

        def timed() -> float:
            model.predict(image)
            return times[-1]

        recorded, model.network_seconds = model.network_seconds, times
        try:
            return profile(model.runtime_option, timed)
        finally:
            model.network_seconds = recorded
