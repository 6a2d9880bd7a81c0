"""The settings of each backend."""

# ruff: noqa: RUF009  (checked, ignored and nested return dataclass fields)
from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from deployrt.enums import Device
from deployrt.errors import OptionError
from deployrt.log import say_ignored
from deployrt.option.checks import Checked, checked, flag, ignored, one_of, optional, path, whole
from deployrt.tensors import Shape, ShapeRange

_NO_PADDLE_TRT = "TensorRT runs whole networks here, chosen with use_trt_backend()"
_ONE_DEVICE = "use_gpu() and use_cpu() choose the device for every backend"


@dataclass(slots=True)
class TrtOption(Checked):
    prefix = "trt_option."

    enable_fp16: bool = checked(False, flag)
    enable_log_info: bool = checked(False, flag)
    max_workspace_size: int = checked(1 << 30, whole(0, 2**63 - 1))
    serialize_file: str = checked("", path)
    timing_cache_file: str = checked("", path)
    # 0 builds fastest, 5 searches longest. None is TensorRT's default.
    optimization_level: int | None = checked(None, optional(whole(0, 5)))
    shapes: dict[str, ShapeRange] = field(default_factory=dict)
    # None until the user asks for batches: an engine for one image is the fastest at one image.
    requested_batch_size: int | None = checked(None, optional(whole(1)))
    # Answer on the next backend until the engine is built.
    build_in_background: bool = checked(False, flag)

    @property
    def max_batch_size(self) -> int:
        return 32 if self.requested_batch_size is None else self.requested_batch_size

    @max_batch_size.setter
    def max_batch_size(self, size: int) -> None:
        self.requested_batch_size = whole(1)("trt_option.max_batch_size", size)

    def set_shape(
        self,
        name: str,
        min: Sequence[int],
        opt: Sequence[int] | None = None,
        max: Sequence[int] | None = None,
    ) -> None:
        """Give the range of shapes that the engine must accept for one input."""
        low = _shape(name, min)
        usual = _shape(name, () if opt is None else opt) or low
        high = _shape(name, () if max is None else max) or usual
        try:
            self.shapes[name] = ShapeRange(low, usual, high)
        except OptionError as error:
            raise OptionError(f"{error} for input {name!r}") from None

    def set_input_data(self, name: str, min: Any, opt: Any = None, max: Any = None) -> None:
        say_ignored("trt_option.set_input_data", "engines are built from shapes alone")


def _shape(name: str, sizes: Sequence[int]) -> Shape:
    try:
        return tuple(map(operator.index, sizes))
    except TypeError:
        raise OptionError(
            f"A shape for input {name!r} must be a list of whole numbers, not {sizes!r}"
        ) from None


@dataclass(slots=True)
class OrtOption(Checked):
    prefix = "ort_option."

    graph_optimization_level: int = checked(-1, one_of(-1, 0, 1, 2, 99))
    intra_op_num_threads: int = checked(-1, whole(-1))
    inter_op_num_threads: int = checked(-1, whole(-1))
    execution_mode: int = checked(-1, one_of(-1, 0, 1))
    enable_fp16: bool = checked(False, flag)
    device: Device = ignored(Device.CPU, _ONE_DEVICE)
    device_id: int = ignored(0, _ONE_DEVICE)


@dataclass(slots=True)
class PaddleInferOption(Checked):
    prefix = "paddle_infer_option."

    enable_mkldnn: bool = checked(True, flag)
    mkldnn_cache_size: int = checked(-1, whole(-1))
    enable_memory_optimize: bool = checked(True, flag)
    enable_log_info: bool = checked(False, flag)
    gpu_mem_init_size: int = checked(100, whole(0))
    deleted_passes: list[str] = field(default_factory=list)
    enable_trt: bool = ignored(False, _NO_PADDLE_TRT)
    collect_trt_shape: bool = ignored(False, "shapes are derived from the preprocessing")
    enable_fixed_size_opt: bool = ignored(False, "shapes are derived from the preprocessing")
    switch_ir_debug: bool = ignored(False, "Paddle's passes are not dumped")

    def delete_pass(self, name: str) -> None:
        self.deleted_passes.append(name)

    def disable_trt_ops(self, ops: Sequence[str]) -> None:
        say_ignored("paddle_infer_option.disable_trt_ops", _NO_PADDLE_TRT)

    def set_ipu_config(self, *args: Any, **kwargs: Any) -> None:
        say_ignored("set_ipu_config", "there is no IPU backend")


@dataclass(slots=True)
class OpenVinoOption(Checked):
    prefix = "openvino_option."

    cpu_thread_num: int = checked(-1, whole(-1))
    num_streams: int = checked(1, whole(-2))  # Below 1, OpenVINO chooses.
    hint: str = checked(
        "UNDEFINED", one_of("UNDEFINED", "LATENCY", "THROUGHPUT", "CUMULATIVE_THROUGHPUT")
    )
    affinity: str = ignored("YES", "OpenVINO no longer has that setting")
    enable_winograd: bool = checked(True, flag)

    def set_device(self, name: str = "CPU") -> None:
        if name != "CPU":
            raise OptionError(f"deployrt runs OpenVINO on the CPU only, not on {name!r}")

    def set_shape_info(self, shape_info: Mapping[str, Sequence[int]]) -> None:
        say_ignored("openvino_option.set_shape_info", "shapes are derived from the preprocessing")

    def set_cpu_operators(self, operators: Sequence[str]) -> None:
        say_ignored("openvino_option.set_cpu_operators", "all of the network runs on the CPU")

    def set_stream_num(self, count: int) -> None:
        self.num_streams = count

    def set_affinity(self, affinity: str) -> None:
        self.affinity = affinity

    def set_performance_hint(self, hint: str) -> None:
        self.hint = hint
