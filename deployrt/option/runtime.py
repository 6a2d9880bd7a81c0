"""The option that users fill in."""

from __future__ import annotations

import os
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING

from deployrt.cache import Cache, cache_root
from deployrt.compat.inner.option import FastDeploySetters
from deployrt.enums import Backend, Device, ModelFormat
from deployrt.option.checks import path
from deployrt.option.devices import parse_device
from deployrt.option.fields import OptionFields


class RuntimeOption(OptionFields, FastDeploySetters):
    """Says where and how a model runs. A model copies it when it loads."""

    __slots__ = ()

    if not TYPE_CHECKING:  # A device's name sets three fields.

        @wraps(OptionFields.__init__)
        def __init__(self, device=Device.CPU, *fields, **named):
            OptionFields.__init__(self, device, *fields, **named)
            self.device = device

        def __setattr__(self, name, value):
            if name == "device" and isinstance(value, str):
                value, number, self.gpu_optional = parse_device(value)
                if number is not None:
                    self.device_id = number
            OptionFields.__setattr__(self, name, value)

    def set_model_path(
        self,
        model_path: str | os.PathLike[str],
        params_path: str | os.PathLike[str] = "",
        model_format: ModelFormat = ModelFormat.PADDLE,
    ) -> None:
        files = path("model_path", model_path), path("params_path", params_path)
        self.model_format = model_format
        self.model_file, self.params_file = files

    def use_cpu(self) -> None:
        self.device, self.gpu_optional = Device.CPU, False

    def use_gpu(self, device_id: int = 0) -> None:
        self.device_id = device_id
        self.device, self.gpu_optional = Device.GPU, False

    def use_auto_device(self, device_id: int = 0) -> None:
        """Use the GPU if it works, and otherwise the CPU, without a warning."""
        self.use_gpu(device_id)
        self.gpu_optional = True

    def use_trt_backend(self) -> None:
        self.backend = Backend.TRT

    def use_ort_backend(self) -> None:
        self.backend = Backend.ORT

    def use_openvino_backend(self) -> None:
        self.backend = Backend.OPENVINO

    def use_paddle_backend(self) -> None:
        self.backend = Backend.PDINFER

    def enable_trt_fp16(self) -> None:
        self.trt_option.enable_fp16 = True

    def open_cache(self) -> Cache:
        """The cache that ``use_cache``, ``cache_dir`` and ``cache_limit`` choose."""
        if not self.use_cache:
            return Cache(None)
        root = Path(self.cache_dir).expanduser() if self.cache_dir else cache_root()
        return Cache(root, self.cache_limit)
