"""The methods that ``Runtime`` has for FastDeploy's programs."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from statistics import fmean
from typing import Any, NoReturn, Protocol

import numpy as np

from deployrt.compat.inner.tensor import FDTensor, TensorInfo
from deployrt.errors import InputError, OptionError
from deployrt.log import warn_once
from deployrt.tensors import TensorSpec


class _Profiled(Protocol):
    @property
    def profiling(self) -> Any: ...


class FastDeployRuntimeMethods:
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    option: _Profiled
    run: Callable[[Any], list[np.ndarray]]
    infer: Callable[..., list[Any]]
    _profiled_feeds: Mapping[str, Any] | None = None

    def _by_name(self, data: Any) -> Any:
        """FastDeploy also takes a list of tensors, which need no names."""
        if not (isinstance(data, list) and all(isinstance(tensor, FDTensor) for tensor in data)):
            return data
        names = [spec.name for spec in self.inputs] + [""] * len(data)
        return {tensor.name or names[place]: tensor for place, tensor in enumerate(data)}

    def _like_inputs(self, arrays: list[np.ndarray], feeds: Mapping[str, Any]) -> list[Any]:
        if not any(isinstance(value, FDTensor) for value in feeds.values()):
            return arrays
        return [FDTensor(one, spec.name) for one, spec in zip(arrays, self.outputs, strict=True)]

    def num_inputs(self) -> int:
        return len(self.inputs)

    def num_outputs(self) -> int:
        return len(self.outputs)

    def get_input_info(self, index: int) -> TensorInfo:
        return _info(self.inputs, index, "input")

    def get_output_info(self, index: int) -> TensorInfo:
        return _info(self.outputs, index, "output")

    def get_profile_time(self) -> float:
        """Run the last inputs as ``enable_profiling`` said, and return the mean seconds."""
        feeds = self._profiled_feeds
        if feeds is None and self.option.profiling.enabled:
            raise InputError("get_profile_time repeats the last inputs, so call infer first")

        def timed() -> float:
            start = time.perf_counter()
            self.run(feeds or {})
            return time.perf_counter() - start

        return profile(self.option, timed)

    @cached_property
    def _bound_inputs(self) -> dict[str, FDTensor]:
        return {}

    @cached_property
    def _bound_outputs(self) -> dict[str, FDTensor]:
        return {}

    def bind_input_tensor(self, name: str, fdtensor: FDTensor) -> None:
        """Have each ``zero_copy_infer`` read this tensor as it then is."""
        self._bound_inputs[_known(self.inputs, name, "input")] = _tensor(fdtensor)

    def bind_output_tensor(self, name: str, fdtensor: FDTensor) -> None:
        """Have each ``zero_copy_infer`` write into this tensor, in place if it fits."""
        self._bound_outputs[_known(self.outputs, name, "output")] = _tensor(fdtensor)

    def zero_copy_infer(self) -> None:
        for spec, output in zip(self.outputs, self.infer(self._bound_inputs), strict=True):
            self._bound_outputs.setdefault(spec.name, FDTensor(name=spec.name))
            tensor = self._bound_outputs[spec.name]
            old, new = np.asarray(tensor), np.asarray(output)
            if (old.shape, old.dtype) == (new.shape, new.dtype) and old.flags.writeable:
                old[...] = new
            else:
                tensor.from_numpy(new, share_buffer=True)

    def get_output_tensor(self, name: str) -> FDTensor:
        """An output of ``zero_copy_infer``. The next call overwrites it."""
        if _known(self.outputs, name, "output") not in self._bound_outputs:
            raise InputError(f"There is no value for {name!r} until zero_copy_infer has run")
        return self._bound_outputs[name]

    def forward(self, *inputs: Any) -> NoReturn:
        raise OptionError("forward is for FastDeploy's Poros backend only. Call infer.")

    def compile(self, warm_datas: Any) -> NoReturn:
        raise OptionError("compile is for FastDeploy's Poros backend only. Call infer.")


def profile(option: _Profiled, timed: Callable[[], float]) -> float:
    """The mean of ``timed()`` after its warm-up. Without profiling it is 0, as in FastDeploy."""
    settings = option.profiling
    if not settings.enabled:
        warn_once("get_profile_time is 0 unless the option had enable_profiling() before loading.")
        return 0.0
    return fmean([timed() for _ in range(settings.warmup + settings.repeat)][settings.warmup :])


def _info(specs: Sequence[TensorSpec], index: int, side: str) -> TensorInfo:
    if not isinstance(index, Integral) or not -len(specs) <= index < len(specs):
        raise InputError(f"There is no {side} {index!r}: the model has {len(specs)}")
    return TensorInfo.from_spec(specs[index])


def _known(specs: Sequence[TensorSpec], name: str, side: str) -> str:
    names = [spec.name for spec in specs]
    if name not in names:
        raise InputError(f"The model has no {side} named {name!r}, only {names}")
    return name


def _tensor(value: Any) -> FDTensor:
    if not isinstance(value, FDTensor):
        raise InputError(f"Only an FDTensor can be bound, not {type(value).__name__}")
    return value
