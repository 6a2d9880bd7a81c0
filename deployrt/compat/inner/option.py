"""The setters that ``RuntimeOption`` has for FastDeploy's programs."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn, Protocol

from deployrt.enums import Backend, ModelFormat
from deployrt.errors import OptionError
from deployrt.log import say_ignored, warn_once

_NO_LITE = "there is no Paddle Lite backend"


def _refused(what: str) -> Callable[..., NoReturn]:
    def setter(*args: Any, **kwargs: Any) -> NoReturn:
        raise OptionError(
            f"deployrt does not support {what}. It runs on CPUs (use_cpu) and NVIDIA GPUs "
            "(use_gpu), through TensorRT, ONNX Runtime, OpenVINO or Paddle Inference."
        )

    return setter


def _ignored(name: str, why: str) -> Callable[..., None]:
    return lambda *args, **kwargs: say_ignored(name, why)


class _AbsentOptions:
    """The sub-option of a backend that deployrt lacks. It takes any setting and keeps none."""

    def __init__(self, name: str, why: str) -> None:
        say_ignored(name, why)


class _Fields(Protocol):
    """The option's fields that these setters write. Each checks its own value."""

    backend: Backend
    cpu_thread_num: int
    model_file: str | bytes
    params_file: str | bytes
    model_format: ModelFormat
    trt_option: Any
    ort_option: Any
    paddle_infer_option: Any
    openvino_option: Any
    profiling: Any


class FastDeploySetters:
    __slots__ = ()
    model_file: str | bytes
    params_file: str | bytes

    # The model

    def set_model_buffer(
        self: _Fields,
        model_buffer: bytes,
        params_buffer: bytes | str = "",
        model_format: ModelFormat = ModelFormat.PADDLE,
    ) -> None:
        """Give the content of the model's files instead of their paths."""
        for buffer in (model_buffer, params_buffer or b""):
            if not isinstance(buffer, bytes | bytearray | memoryview):
                raise OptionError(
                    f"set_model_buffer takes bytes, not {type(buffer).__name__}. "
                    "Read the file in binary mode, or give its path to set_model_path."
                )
        self.model_format = model_format
        self.model_file, self.params_file = model_buffer, params_buffer or ""

    @property
    def model_from_memory(self: _Fields) -> bool:
        return isinstance(self.model_file, bytes)

    def set_encryption_key(self: _Fields, encryption_key: str) -> NoReturn:
        raise OptionError(
            "deployrt does not read encrypted models. Decrypt them and call set_model_buffer."
        )

    # The device

    def set_cpu_thread_num(self: _Fields, thread_num: int = -1) -> None:
        self.cpu_thread_num = thread_num

    use_ascend = _refused("Ascend devices")
    use_ipu = _refused("IPU devices")
    use_kunlunxin = _refused("KunlunXin devices")
    use_rknpu2 = _refused("RKNPU devices")
    use_sophgo = _refused("Sophgo devices")

    enable_pinned_memory = _ignored("enable_pinned_memory", "it pins its own buffers as needed")
    disable_pinned_memory = _ignored("disable_pinned_memory", "it pins its own buffers as needed")
    set_external_raw_stream = _ignored(
        "set_external_raw_stream",
        "it runs on its own CUDA streams, and each call returns when its work is done",
    )

    # The backend

    def use_paddle_infer_backend(self: _Fields) -> None:
        self.backend = Backend.PDINFER

    use_lite_backend = use_paddle_lite_backend = _refused("the Paddle Lite backend")
    use_poros_backend = _refused("the Poros backend")

    def enable_valid_backend_check(self: _Fields) -> None:
        """Always on: a backend must pass a real inference before it is used."""

    disable_valid_backend_check = _ignored(
        "disable_valid_backend_check", "any backend may try any model, and a real run decides"
    )

    # Profiling

    def enable_profiling(
        self: _Fields, inclue_h2d_d2h: bool = False, repeat: int = 100, warmup: int = 50
    ) -> None:
        """Make ``get_profile_time`` measure. The first argument has FastDeploy's spelling."""
        self.profiling = replace(self.profiling, enabled=True, repeat=repeat, warmup=warmup)
        if inclue_h2d_d2h:
            say_ignored("inclue_h2d_d2h", "deployrt bench times each stage")

    def disable_profiling(self: _Fields) -> None:
        self.profiling.enabled = False

    # Older spellings of trt_option

    def disable_trt_fp16(self: _Fields) -> None:
        self.trt_option.enable_fp16 = False

    def set_trt_cache_file(self: _Fields, cache_file_path: str | os.PathLike[str]) -> None:
        self.trt_option.serialize_file = cache_file_path

    def set_trt_max_workspace_size(self: _Fields, trt_max_workspace_size: int) -> None:
        self.trt_option.max_workspace_size = trt_max_workspace_size

    def set_trt_max_batch_size(self: _Fields, trt_max_batch_size: int) -> None:
        self.trt_option.max_batch_size = trt_max_batch_size

    def set_trt_input_shape(
        self: _Fields,
        tensor_name: str,
        min_shape: Sequence[int],
        opt_shape: Sequence[int] | None = None,
        max_shape: Sequence[int] | None = None,
    ) -> None:
        self.trt_option.set_shape(tensor_name, min_shape, opt_shape, max_shape)

    def set_trt_input_data(
        self: _Fields,
        tensor_name: str,
        min_input_data: Any,
        opt_input_data: Any = None,
        max_input_data: Any = None,
    ) -> None:
        self.trt_option.set_input_data(tensor_name, min_input_data, opt_input_data, max_input_data)

    # Older spellings of paddle_infer_option

    def enable_paddle_to_trt(self: _Fields) -> None:
        warn_once(
            "enable_paddle_to_trt chooses deployrt's TensorRT backend, which needs no Paddle."
        )
        self.backend = Backend.TRT

    def enable_paddle_trt_collect_shape(self: _Fields) -> None:
        self.paddle_infer_option.collect_trt_shape = True

    def disable_paddle_trt_collect_shape(self: _Fields) -> None:
        self.paddle_infer_option.collect_trt_shape = False

    def disable_paddle_trt_ops(self: _Fields, ops: Sequence[str]) -> None:
        self.paddle_infer_option.disable_trt_ops(ops)

    def enable_paddle_log_info(self: _Fields) -> None:
        self.paddle_infer_option.enable_log_info = True

    def disable_paddle_log_info(self: _Fields) -> None:
        self.paddle_infer_option.enable_log_info = False

    def set_paddle_mkldnn(self: _Fields, use_mkldnn: bool = True) -> None:
        self.paddle_infer_option.enable_mkldnn = use_mkldnn

    def set_paddle_mkldnn_cache_size(self: _Fields, cache_size: int) -> None:
        self.paddle_infer_option.mkldnn_cache_size = cache_size

    def delete_paddle_backend_pass(self: _Fields, pass_name: str) -> None:
        self.paddle_infer_option.delete_pass(pass_name)

    def set_ipu_config(self: _Fields, *args: Any, **kwargs: Any) -> None:
        self.paddle_infer_option.set_ipu_config(*args, **kwargs)

    # Older spellings of ort_option and openvino_option

    def set_ort_graph_opt_level(self: _Fields, level: int = -1) -> None:
        self.ort_option.graph_optimization_level = level

    def set_openvino_device(self: _Fields, name: str = "CPU") -> None:
        self.openvino_option.set_device(name)

    def set_openvino_shape_info(self: _Fields, shape_info: Mapping[str, Sequence[int]]) -> None:
        self.openvino_option.set_shape_info(shape_info)

    def set_openvino_cpu_operators(self: _Fields, operators: Sequence[str]) -> None:
        self.openvino_option.set_cpu_operators(operators)

    # Settings of absent backends. Programs often set them whichever backend they choose.

    @property
    def paddle_lite_option(self: _Fields) -> Any:
        return _AbsentOptions("paddle_lite_option", _NO_LITE)

    @property
    def poros_option(self: _Fields) -> Any:
        return _AbsentOptions("poros_option", "there is no Poros backend")

    enable_lite_fp16 = disable_lite_fp16 = _ignored("paddle_lite_option", _NO_LITE)
    set_lite_power_mode = set_lite_model_cache_dir = enable_lite_fp16
    set_lite_context_properties = set_lite_dynamic_shape_info = enable_lite_fp16
    set_lite_subgraph_partition_path = set_lite_subgraph_partition_config_buffer = enable_lite_fp16
    set_lite_mixed_precision_quantization_config_path = enable_lite_fp16
