"""The settings that FastDeploy's older model classes have as attributes of their own."""

from __future__ import annotations

import dataclasses
from typing import Any, TypeVar, cast

import numpy as np

from deployrt.compat.inner.option import FastDeploySetters
from deployrt.errors import OptionError
from deployrt.log import say_ignored
from deployrt.ops.image.preprocessing import Preprocessing
from deployrt.ops.image.steps import Letterbox, NormalizeImage, Pad, ResizeImage, ResizeToFit

Option = TypeVar("Option", bound=FastDeploySetters)  # RuntimeOption, which lies above this layer.


def option_among(second: Any, third: Option | None) -> tuple[Option | None, Any]:
    """The option and the file of weights. FastDeploy has the option third, and we second."""
    if not isinstance(second, FastDeploySetters):
        return third, second
    if third is not None:
        raise OptionError("Two runtime options were given. Pass one.")
    return cast(Option, second), None


def step_field(kinds: tuple[type[Any], ...], name: str, backwards: bool = False) -> Any:
    """A field of the steps of these kinds, for a model or a view of one. With ``backwards``,
    FastDeploy has it as width and height, or as BGR."""

    def get(holder: Any) -> Any:
        model = getattr(holder, "_owner", holder)
        value = next(getattr(s, name) for s in model.preprocessing.steps if isinstance(s, kinds))
        return list(value[::-1] if backwards else value) if isinstance(value, tuple) else value

    def set(holder: Any, value: Any) -> None:
        model = getattr(holder, "_owner", holder)
        if backwards and isinstance(value, list | tuple | np.ndarray):
            value = value[::-1]
        steps = [
            dataclasses.replace(step, **{name: value}) if isinstance(step, kinds) else step
            for step in model.preprocessing.steps
        ]
        model.preprocessing = Preprocessing(tuple(steps))

    return property(get, set)


def _unused(name: str, default: Any, reason: str) -> Any:
    def set(model: Any, value: Any) -> None:
        say_ignored(name, reason)
        vars(model)[name] = value

    return property(lambda model: vars(model).get(name, default), set)


def _max_wh(default: float) -> Any:
    return _unused("max_wh", default, "NMS keeps the classes apart without it")


class LetterboxAttributes:
    size = step_field((Letterbox,), "size", backwards=True)
    padding_value = step_field((Letterbox,), "fill", backwards=True)
    is_mini_pad = step_field((Letterbox,), "mini_pad")
    stride = step_field((Letterbox,), "stride")
    is_scale_up = _unused("is_scale_up", False, "this class enlarges small images either way")
    is_no_pad = _unused("is_no_pad", False, "this model was trained on padded images")
    max_wh = _max_wh(7680.0)


class YoloxAttributes:
    padding_value = step_field((Pad,), "fill_value")
    downsample_strides = _unused("downsample_strides", [8, 16, 32], "the output's size gives them")
    is_decode_exported = _unused("is_decode_exported", False, "the graph shows whether it is")
    max_wh = _max_wh(4096.0)
    size = step_field((ResizeToFit, Pad), "size", backwards=True)


class ResNetAttributes:
    size = step_field((ResizeImage,), "size")
    mean_vals = step_field((NormalizeImage,), "mean")
    std_vals = step_field((NormalizeImage,), "std")
