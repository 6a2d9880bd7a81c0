"""The public runtime: tensors in, tensors out."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from deployrt.backends.base import LoadRequest
from deployrt.compat.inner.runtime import FastDeployRuntimeMethods
from deployrt.compat.inner.tensor import FDTensor
from deployrt.errors import InputError, OptionError
from deployrt.formats.open import open_source
from deployrt.formats.store import ModelStore
from deployrt.option import RuntimeOption
from deployrt.report import Report
from deployrt.runtime.feeds import join_batch, split_batch, to_feeds
from deployrt.runtime.network import Network
from deployrt.runtime.outputs import original_outputs
from deployrt.runtime.slot import BareSlot, Slot


def own_copy(option: RuntimeOption | None) -> RuntimeOption:
    """A copy that later changes by the caller cannot reach."""
    if option is None:
        return RuntimeOption()
    if not isinstance(option, RuntimeOption):
        raise OptionError(f"The option must be a RuntimeOption, not {type(option).__name__}")
    return copy.deepcopy(option)


class Runtime(FastDeployRuntimeMethods):
    """Runs the model that ``runtime_option`` names on the first backend that proves itself."""

    option: RuntimeOption

    def __init__(self, runtime_option: RuntimeOption) -> None:
        option = own_copy(runtime_option)
        source = open_source(option.model_file, option.params_file, option.model_format)
        self._attach(BareSlot(Network(LoadRequest(ModelStore(source, option), option))))

    @classmethod
    def _around(cls, slot: Slot[Any]) -> Runtime:
        runtime = cls.__new__(cls)
        runtime._attach(slot)
        return runtime

    def _attach(self, slot: Slot[Any]) -> None:
        self._slot, network = slot, slot.network
        self.option = network.request.option
        info = network.info
        self.inputs = info.inputs
        self.outputs = tuple(spec for spec, _ in info.nms.outputs) if info.nms else info.outputs

    @property
    def _network(self) -> Network:
        return self._slot.network

    @property
    def report(self) -> Report:
        """Every backend that was tried, and why it was or was not used."""
        return self._network.report

    @property
    def backend(self) -> str:
        return self.report.chosen.backend

    @property
    def runtime_option(self) -> RuntimeOption:
        return self.option

    def infer(self, data: Mapping[str, Any] | Sequence[FDTensor]) -> list[Any]:
        """Run arrays by input name, and return the model's own outputs in order.

        ``FDTensor`` inputs, in a dict or a list, give ``FDTensor`` outputs.
        """
        feeds = self._by_name(data)
        arrays = self.run(feeds)
        if self.option.profiling.enabled:
            self._profiled_feeds = feeds
        return self._like_inputs(arrays, feeds)

    def run(self, data: Mapping[str, Any]) -> list[np.ndarray]:
        """Run arrays by input name. Returns the model's own outputs, in order."""
        network = self._network
        feeds = to_feeds(data, self.inputs)
        for name, array in feeds.items():
            if array.shape[:1] == (0,) and network.info.nms:
                raise InputError(f"Input {name!r} is an empty batch")
        with network.guard:
            parts = [
                {name: np.array(output) for name, output in network.run(part).items()}
                for part in split_batch(feeds, network.max_batch)
            ]
        joined = join_batch(parts, network.info.outputs, network.max_batch)
        return original_outputs(network.info, joined)

    def clone(self) -> Runtime:
        """A runtime that shares the weights and can run at the same time as this one."""
        return self._around(self._slot.clone())

    def close(self) -> None:
        """Free the backend. Any later use raises ``StateError``."""
        self._slot.close()

    def __enter__(self) -> Runtime:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
