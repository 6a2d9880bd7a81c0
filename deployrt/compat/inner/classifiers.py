"""FastDeploy's processors for classifiers: views of a model's settings, or of their own."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from deployrt.compat.inner.attributes import step_field
from deployrt.compat.inner.preprocessors import PaddlePreprocessor, View
from deployrt.compat.inner.tensor import FDTensor
from deployrt.configs.inference_cls import read_inference_cls
from deployrt.configs.transformers import IMAGENET_MEAN, IMAGENET_STD
from deployrt.errors import InputError
from deployrt.log import say_ignored
from deployrt.media.images import to_bgr
from deployrt.ops.image import values
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import NormalizeImage, Permute, SquareResize
from deployrt.results.classification import ClassifyResult


class PaddleClasPreprocessor(PaddlePreprocessor):
    __slots__ = ()

    def __init__(self, config_file: str | os.PathLike[str]) -> None:
        config = read_inference_cls(Path(config_file))
        self._owner = SimpleNamespace(preprocessing=config.preprocessing)

    def run(self, input_ims: Sequence[Any]) -> list[FDTensor]:
        """The network's one input."""
        return [self._batch([to_bgr(image) for image in input_ims])[0]]

    def initial_resize_on_cpu(self, v: bool) -> None:
        say_ignored("initial_resize_on_cpu", "deployrt resizes where the network runs")


class PaddleClasPostprocessor(View):
    __slots__ = ()

    def __init__(self, topk: int = 1) -> None:
        self._owner = SimpleNamespace(labels=())
        self.topk = topk

    @property
    def topk(self) -> int:
        return self._owner.topk

    @topk.setter
    def topk(self, count: int) -> None:
        self._owner.topk = values.whole("topk", count, most=2**31 - 1)

    def run(self, runtime_results: Sequence[Any]) -> list[ClassifyResult]:
        """The best classes of each row of the network's output."""
        outputs = [np.asarray(output, np.float32) for output in runtime_results]
        if not outputs or outputs[0].ndim != 2:
            shapes = [list(output.shape) for output in outputs]
            raise InputError(f"The output must be [N, classes], but the shapes are {shapes}")
        results = [ClassifyResult.best_of(self._scores(row), self.topk) for row in outputs[0]]
        for result in results:
            result.names = self._owner.labels
        return results

    def _scores(self, row: np.ndarray) -> np.ndarray:
        return row


class YOLOv5ClsPreprocessor(PaddlePreprocessor):
    __slots__ = ()

    size = step_field((SquareResize,), "size", backwards=True)

    def __init__(self) -> None:
        steps = (SquareResize((224, 224)), NormalizeImage(IMAGENET_MEAN, IMAGENET_STD), Permute())
        self._owner = SimpleNamespace(preprocessing=Preprocessing(steps))

    def run(self, input_ims: Sequence[Any]) -> tuple[list[FDTensor], list[dict[str, list[float]]]]:
        """The network's input, and each image's size before and after."""
        images = [to_bgr(image) for image in input_ims]
        tensor, places = self._batch(images)
        records = [
            {
                "input_shape": [*map(float, image.shape[:2])],
                "output_shape": [*map(float, to.canvas)],
            }
            for image, to in zip(images, places, strict=True)
        ]
        return [tensor], records


class YOLOv5ClsPostprocessor(PaddleClasPostprocessor):
    __slots__ = ()

    def run(self, runtime_results: Sequence[Any], ims_info: Any = None) -> list[ClassifyResult]:
        """The best classes of each row of logits."""
        return super().run(runtime_results)

    def _scores(self, row: np.ndarray) -> np.ndarray:
        weights = np.exp(row - row.max())
        return weights / weights.sum()
