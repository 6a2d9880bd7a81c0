"""The plain settings that the runtime and the backends read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from deployrt.option.enums import Backend, Device, ModelFormat
from deployrt.tensors import ShapeRange


@dataclass(slots=True)
class TrtOption:
    enable_fp16: bool = False
    enable_log_info: bool = False
    max_workspace_size: int = 1 << 30
    serialize_file: str = ""
    timing_cache_file: str = ""
    # 0 builds fastest, 5 searches longest. None is TensorRT's default.
    optimization_level: int | None = None
    shapes: dict[str, ShapeRange] = field(default_factory=dict)
    # None until the user asks for batches: an engine for one image is the fastest at one image.
    requested_batch_size: int | None = None

    @property
    def max_batch_size(self) -> int:
        return 32 if self.requested_batch_size is None else self.requested_batch_size

    @max_batch_size.setter
    def max_batch_size(self, size: int) -> None:
        self.requested_batch_size = size

    def set_shape(
        self,
        name: str,
        min: Sequence[int],
        opt: Sequence[int] | None = None,
        max: Sequence[int] | None = None,
    ) -> None:
        """Give the range of shapes that the engine must accept for one input."""
        low, high = tuple(map(int, min)), tuple(map(int, max or opt or min))
        self.shapes[name] = ShapeRange(low, tuple(map(int, opt or min)), high)


@dataclass(slots=True)
class OrtOption:
    graph_optimization_level: int = -1
    intra_op_num_threads: int = -1
    inter_op_num_threads: int = -1
    execution_mode: int = -1
    enable_fp16: bool = False


@dataclass(slots=True)
class PaddleInferOption:
    enable_mkldnn: bool = True
    mkldnn_cache_size: int = -1
    enable_memory_optimize: bool = True
    enable_log_info: bool = False
    gpu_mem_init_size: int = 100
    deleted_passes: list[str] = field(default_factory=list)


@dataclass(slots=True)
class OpenVinoOption:
    cpu_thread_num: int = -1
    num_streams: int = 1
    hint: str = "UNDEFINED"


@dataclass(slots=True)
class OptionFields:
    device: Device = Device.CPU
    device_id: int = 0
    backend: Backend = Backend.UNKOWN
    cpu_thread_num: int = -1
    # Raise instead of moving down the chain when the requested backend or device fails.
    strict: bool = False
    # Time the CPU backends once for this model, and remember the fastest.
    pick_fastest: bool = False
    # "auto", "cuda-bindings" or "pycuda".
    cuda_driver: str = "auto"
    use_cache: bool = True
    cache_dir: str = ""

    # Where a bare Runtime finds its model. Model classes take their files as arguments.
    model_file: str | bytes = ""
    params_file: str | bytes = ""
    model_format: ModelFormat = ModelFormat.AUTOREC

    trt_option: TrtOption = field(default_factory=TrtOption)
    ort_option: OrtOption = field(default_factory=OrtOption)
    paddle_infer_option: PaddleInferOption = field(default_factory=PaddleInferOption)
    openvino_option: OpenVinoOption = field(default_factory=OpenVinoOption)
