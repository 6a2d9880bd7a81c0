"""FastDeploy's processors for label maps: views of a model's settings, or of their own."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from deployrt.compat.inner.preprocessors import PaddlePreprocessor, View
from deployrt.compat.inner.tensor import FDTensor
from deployrt.configs.deploy_yaml import read_deploy_yaml
from deployrt.errors import InputError
from deployrt.media.images import to_bgr
from deployrt.ops.image import values
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import Resize
from deployrt.ops.labelmaps.cpu import label_maps
from deployrt.ops.labelmaps.window import window_of
from deployrt.results.segmentation import SegmentationResult


class PaddleSegPreprocessor(PaddlePreprocessor):
    __slots__ = ()

    def __init__(self, config_file: str | os.PathLike[str]) -> None:
        preprocessing = read_deploy_yaml(Path(config_file)).preprocessing
        self._owner = SimpleNamespace(preprocessing=preprocessing)

    @property
    def is_vertical_screen(self) -> bool:
        """Whether a landscape size is turned upright, for portrait images."""
        return hasattr(self._owner, "_landscape_steps")

    @is_vertical_screen.setter
    def is_vertical_screen(self, value: bool) -> None:
        if values.flag("is_vertical_screen", value) == self.is_vertical_screen:
            return
        steps = self._owner.preprocessing.steps
        landscape = getattr(self._owner, "_landscape_steps", {})
        turned = {
            step: replace(step, target_size=step.target_size[::-1])
            for step in steps
            if isinstance(step, Resize) and step.target_size[0] < step.target_size[1]
        }
        changes = turned if value else landscape
        self._owner.preprocessing = Preprocessing(tuple(changes.get(one, one) for one in steps))
        if value:
            self._owner._landscape_steps = {new: old for old, new in turned.items()}
        else:
            del self._owner._landscape_steps

    def run(self, input_ims: Sequence[Any]) -> tuple[list[FDTensor], dict[str, list[list[int]]]]:
        """The network's one input, and ``imgs_info``. Smaller tensors are padded, not stretched."""
        images = [to_bgr(image) for image in input_ims]
        return [self._batch(images)[0]], {"shape_info": [list(one.shape[:2]) for one in images]}


def _setting(name: str) -> Any:
    def get(self: View) -> bool:
        return getattr(self._owner, name)

    def set(self: View, value: bool) -> None:
        setattr(self._owner, name, values.flag(name, value))

    return property(get, set)


class PaddleSegPostprocessor(View):
    __slots__ = ()

    store_score_map = _setting("store_score_map")
    apply_softmax = _setting("apply_softmax")

    def __init__(self, config_file: str | os.PathLike[str]) -> None:
        config = read_deploy_yaml(Path(config_file))
        self._owner = SimpleNamespace(
            preprocessing=config.preprocessing,
            _has_softmax=config.has_softmax,
            labels=(),
            store_score_map=False,
            apply_softmax=False,
        )

    def run(
        self, runtime_results: Sequence[Any], imgs_info: Mapping[str, Sequence[Sequence[int]]]
    ) -> list[SegmentationResult]:
        """``imgs_info["shape_info"]`` holds each image's height and width."""
        outputs = [np.asarray(output) for output in runtime_results]
        sizes = [values.size("shape_info", size) for size in imgs_info.get("shape_info", ())]
        ranks = (4,) if outputs and outputs[0].dtype.kind == "f" else (3, 4)
        if not outputs or outputs[0].ndim not in ranks or len(outputs[0]) != len(sizes):
            raise InputError(
                "The output must be labels [N, H, W] or scores [N, classes, H, W], with N sizes in "
                f"shape_info, not {[list(one.shape) for one in outputs]} with {len(sizes)}"
            )
        places = [self._owner.preprocessing.geometry(*size) for size in sizes]
        canvas = tuple(np.max([place.canvas for place in places], axis=0).tolist())
        softmax = self.apply_softmax and not self._owner._has_softmax
        results = []
        for output, size, place in zip(outputs[0], sizes, places, strict=True):
            window = window_of(size, place._replace(canvas=canvas), output.shape[-2:])
            maps = label_maps(output, window, self.store_score_map, softmax)
            results.append(SegmentationResult.from_arrays(*maps))
            results[-1].names = self._owner.labels
        return results
