"""The plain settings that the runtime and the backends read."""

# ruff: noqa: RUF009  (checked, ignored and nested return dataclass fields)
from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

from deployrt.enums import Backend, Device, ModelFormat
from deployrt.option.backends import OpenVinoOption, OrtOption, PaddleInferOption, TrtOption
from deployrt.option.checks import (
    Checked,
    checked,
    flag,
    nested,
    one_of,
    optional,
    path,
    path_or_buffer,
    supported,
    whole,
)
from deployrt.option.table import BACKENDS, PRECISIONS


@dataclass(slots=True)
class ProfileOption(Checked):
    prefix = "profiling."

    enabled: bool = checked(False, flag)
    repeat: int = checked(100, whole(1))
    warmup: int = checked(50, whole(0))


if TYPE_CHECKING:

    class _DeviceOrName:
        def __get__(self, option: object, owner: type) -> Device: ...
        def __set__(self, option: object, device: Device | str) -> None: ...


@dataclass(slots=True, repr=False)
class OptionFields(Checked):
    device: _DeviceOrName = checked(Device.CPU, supported(Device.CPU, Device.GPU))  # type: ignore[assignment]
    device_id: int = checked(0, whole(0))
    backend: Backend = checked(
        Backend.UNKOWN, supported(Backend.UNKOWN, *sorted({row.backend for row in BACKENDS}))
    )
    cpu_thread_num: int = checked(-1, whole(-1))  # Below 1, the backend chooses.
    # Raise instead of moving down the chain when the requested backend or device fails.
    strict: bool = checked(False, flag)
    # Time the CPU backends once for this model, and remember the fastest.
    pick_fastest: bool = checked(False, flag)
    cuda_driver: str = checked("auto", one_of("auto", "cuda-bindings", "pycuda"))
    use_cache: bool = checked(True, flag)
    cache_dir: str = checked("", path)

    # Where a bare Runtime finds its model. Model classes take their files as arguments.
    model_file: str | bytes = checked("", path_or_buffer)
    params_file: str | bytes = checked("", path_or_buffer)
    model_format: ModelFormat = checked(
        ModelFormat.AUTOREC, supported(ModelFormat.AUTOREC, ModelFormat.PADDLE, ModelFormat.ONNX)
    )

    trt_option: TrtOption = nested(TrtOption)
    ort_option: OrtOption = nested(OrtOption)
    paddle_infer_option: PaddleInferOption = nested(PaddleInferOption)
    openvino_option: OpenVinoOption = nested(OpenVinoOption)
    profiling: ProfileOption = nested(ProfileOption)

    # Options pickle by position, so new fields come last.
    gpu_optional: bool = checked(False, flag)  # Where no GPU works, the CPU is no downgrade.
    cache_limit: int | None = checked(None, optional(whole(0, 2**63 - 1)))  # In bytes.
    compare_backends: bool = checked(True, flag)  # Once per model, against a second backend.
    # None runs the model as its file is, with FP16 where a backend's own flag asks for it.
    precision: str | None = checked(None, one_of(None, *PRECISIONS))

    def asks_fp16(self, backend: TrtOption | OrtOption) -> bool:
        """Whether that backend's float layers are to be FP16."""
        return self.precision == "fp16" or (
            backend.enable_fp16 and self.precision in (None, "int8")
        )

    def __repr__(self) -> str:
        values = {known.name: getattr(self, known.name) for known in fields(self)}
        lines = (
            f"  {name} : {f'<{len(value)} bytes>' if isinstance(value, bytes) else value}\n"
            for name, value in values.items()
        )
        return f"{type(self).__name__}(\n{''.join(lines)})"
