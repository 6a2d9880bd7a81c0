"""FastDeploy's preprocessors: views of a model's ``preprocessing``, or of one of their own."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np

from deployrt.compat.inner.tensor import FDTensor
from deployrt.configs.infer_cfg import read_infer_cfg
from deployrt.errors import InputError, OptionError
from deployrt.log import say_ignored
from deployrt.media.images import to_bgr
from deployrt.ops.image.plan import Geometry
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import Letterbox, NormalizeImage, Permute

V = TypeVar("V", bound="View")


class View:
    """Reads and writes its owner's settings. Slots refuse a misspelt one."""

    __slots__ = ("_owner",)
    _owner: Any

    @classmethod
    def of(cls: type[V], model: Any) -> V:
        view = cls.__new__(cls)
        view._owner = model
        return view


class _Preprocessor(View):
    __slots__ = ()

    def use_cuda(self, enable_cv_cuda: bool = False, gpu_id: int = -1) -> None:
        say_ignored("preprocessor.use_cuda", "a model on the GPU already preprocesses there")

    def _batch(self, images: Sequence[np.ndarray]) -> tuple[FDTensor, list[Geometry]]:
        """The images as one tensor, padded with zeros below and to the right."""
        if not images:
            raise InputError("The preprocessor needs at least one image")
        preprocessing: Preprocessing = self._owner.preprocessing
        tensors = [preprocessing.run(image) for image in images]
        largest = np.max([tensor.shape for tensor in tensors], axis=0)
        batch = np.zeros((len(tensors), *largest), np.float32)
        for slot, tensor in zip(batch, tensors, strict=True):
            slot[tuple(map(slice, tensor.shape))] = tensor
        return FDTensor(batch), [preprocessing.geometry(*image.shape[:2]) for image in images]


class PaddlePreprocessor(_Preprocessor):
    __slots__ = ()

    def disable_normalize(self) -> None:
        """For a network that normalises its input itself."""
        self._drop(NormalizeImage)

    def disable_permute(self) -> None:
        """For a network that takes channels last."""
        self._drop(Permute)

    def _drop(self, kind: type) -> None:
        steps = tuple(step for step in self._owner.preprocessing.steps if type(step) is not kind)
        self._owner.preprocessing = Preprocessing(steps)


class PaddleDetPreprocessor(PaddlePreprocessor):
    __slots__ = ()

    def __init__(self, config_file: str | os.PathLike[str]) -> None:
        self._owner = SimpleNamespace(preprocessing=read_infer_cfg(config_file).preprocessing)

    def run(self, input_ims: Sequence[Any]) -> list[FDTensor]:
        """The tensors ``image``, ``scale_factor`` and ``im_shape``."""
        image, places = self._batch([to_bgr(image) for image in input_ims])
        image.name = "image"
        return [image] + [
            FDTensor(np.array([getattr(place, name) for place in places], np.float32), name)
            for name in ("scale_factor", "im_shape")
        ]


def _letterbox_field(name: str, backwards: bool = False) -> Any:
    """FastDeploy has sizes as width, height and colours as BGR: both are ours ``backwards``."""

    def get(self: _YoloPreprocessor) -> Any:
        value = getattr(letterbox_in(self._owner.preprocessing), name)
        return list(value[::-1]) if backwards else value

    def set(self: _YoloPreprocessor, value: Any) -> None:
        before = self._owner.preprocessing
        old = letterbox_in(before)
        if backwards and isinstance(value, list | tuple | np.ndarray):
            value = value[::-1]
        change: dict[str, Any] = {name: value}
        new = dataclasses.replace(old, **change)
        self._owner.preprocessing = Preprocessing(
            tuple(new if step is old else step for step in before.steps)
        )

    return property(get, set)


def letterbox_in(preprocessing: Preprocessing) -> Letterbox:
    for step in preprocessing.steps:
        if isinstance(step, Letterbox):
            return step
    raise OptionError("The model's preprocessing no longer has a Letterbox step to adjust")


class _YoloPreprocessor(_Preprocessor):
    __slots__ = ()

    size = _letterbox_field("size", backwards=True)
    padding_value = _letterbox_field("fill", backwards=True)
    is_scale_up = _letterbox_field("scale_up")
    is_mini_pad = _letterbox_field("mini_pad")
    stride = _letterbox_field("stride")

    def __init__(self) -> None:
        steps = (Letterbox((640, 640)), NormalizeImage(), Permute())
        self._owner = SimpleNamespace(preprocessing=Preprocessing(steps))

    def run(self, input_ims: Sequence[Any]) -> tuple[list[FDTensor], list[dict[str, list[float]]]]:
        """The network's input, and what the postprocessor needs to know of each image."""
        images = [to_bgr(image) for image in input_ims]
        tensor, places = self._batch(images)
        records = [
            {
                "input_shape": list(map(float, image.shape[:2])),
                "output_shape": list(map(float, place.canvas)),
                # FastDeploy guesses these from the two shapes, wrongly without is_scale_up.
                "scale_factor": list(place.scale_factor),
                "offset": list(map(float, place.offset)),
            }
            for image, place in zip(images, places, strict=True)
        ]
        return [tensor], records


class YOLOv5Preprocessor(_YoloPreprocessor):
    __slots__ = ()


class YOLOv8Preprocessor(_YoloPreprocessor):
    __slots__ = ()
