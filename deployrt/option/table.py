"""The backends, in the order of the chain. Every other list of them is derived from this one."""

from __future__ import annotations

from dataclasses import dataclass

from deployrt.enums import Backend, Device


@dataclass(frozen=True)
class BackendRow:
    name: str
    backend: Backend
    device: Device
    module: str  # In deployrt.backends.
    extra: str | None
    precisions: tuple[str, ...] = ("fp32",)  # For a model that is not quantised.
    # The lowest is trusted first as the judge of the others. None is never the judge.
    reference_rank: int | None = None
    aliases: tuple[str, ...] = ()  # Other names for --backend.
    int8: bool = False  # It runs a quantised model's layers in integers.


PRECISIONS = ("fp32", "fp16", "bf16", "int8")
_CPU, _GPU, _BOTH = Device.CPU, Device.GPU, ("fp32", "fp16")

BACKENDS = (
    BackendRow(
        "tensorrt", Backend.TRT, _GPU, "tensorrt", "tensorrt", _BOTH, aliases=("trt",), int8=True
    ),
    BackendRow("onnxruntime-cuda", Backend.ORT, _GPU, "ort", "onnxruntime-gpu", _BOTH),
    BackendRow("paddle-gpu", Backend.PDINFER, _GPU, "paddle", "paddle"),
    BackendRow("openvino", Backend.OPENVINO, _CPU, "openvino", None, reference_rank=3, int8=True),
    BackendRow(
        "onnxruntime",
        Backend.ORT,
        _CPU,
        "ort",
        "onnxruntime",
        reference_rank=2,
        aliases=("ort",),
        int8=True,
    ),
    BackendRow("paddle", Backend.PDINFER, _CPU, "paddle", "paddle", reference_rank=1),
)
