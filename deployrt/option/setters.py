"""FastDeploy's option setters, over the plain fields."""

from __future__ import annotations

import os
from collections.abc import Sequence

from deployrt.option.enums import Backend, Device, ModelFormat
from deployrt.option.fields import OptionFields


class RuntimeOption(OptionFields):
    """Says where and how a model runs. A model copies it when it loads."""

    __slots__ = ()

    def set_model_path(
        self,
        model_path: str | os.PathLike[str],
        params_path: str | os.PathLike[str] = "",
        model_format: ModelFormat = ModelFormat.PADDLE,
    ) -> None:
        self.model_file = os.fspath(model_path)
        self.params_file = os.fspath(params_path)
        self.model_format = model_format

    def use_cpu(self) -> None:
        self.device = Device.CPU

    def use_gpu(self, device_id: int = 0) -> None:
        self.device = Device.GPU
        self.device_id = device_id

    def set_cpu_thread_num(self, thread_num: int = -1) -> None:
        self.cpu_thread_num = thread_num

    def use_trt_backend(self) -> None:
        self.backend = Backend.TRT

    def use_ort_backend(self) -> None:
        self.backend = Backend.ORT

    def use_openvino_backend(self) -> None:
        self.backend = Backend.OPENVINO

    def use_paddle_infer_backend(self) -> None:
        self.backend = Backend.PDINFER

    use_paddle_backend = use_paddle_infer_backend

    def enable_trt_fp16(self) -> None:
        self.trt_option.enable_fp16 = True

    def set_trt_cache_file(self, cache_file_path: str | os.PathLike[str]) -> None:
        self.trt_option.serialize_file = os.fspath(cache_file_path)

    def set_trt_input_shape(
        self,
        tensor_name: str,
        min_shape: Sequence[int],
        opt_shape: Sequence[int] | None = None,
        max_shape: Sequence[int] | None = None,
    ) -> None:
        self.trt_option.set_shape(tensor_name, min_shape, opt_shape, max_shape)
