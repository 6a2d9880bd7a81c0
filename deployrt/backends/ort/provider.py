"""Opening sessions on the CUDA provider."""

from __future__ import annotations

import io
from collections.abc import Collection, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

from deployrt.backends.base import LoadRequest
from deployrt.backends.ort.session import FATAL_ONLY, create, session_options
from deployrt.cuda.driver import Stream
from deployrt.errors import BackendError
from deployrt.extras import install_hint
from deployrt.tensors import Shape, ShapeRange

CUDA = "CUDAExecutionProvider"


@dataclass(frozen=True)
class CudaProvider:
    ort: Any
    request: LoadRequest

    @property
    def half(self) -> bool:
        return self.request.option.asks_fp16(self.request.option.ort_option)

    @cached_property
    def has_one_size(self) -> bool:
        """Whether all inputs have known sizes, but for the batch."""
        return all(size >= 0 for shape in self.request.input_patterns() for size in shape[1:])

    @property
    def operators(self) -> Collection[str]:
        return self.request.store.tails.operators

    def graph(self, *lower_ops: str) -> bytes:
        return self.request.onnx(self.half, lower_ops, open_outputs=not self.has_one_size)

    def open(self, stream: Stream | None = None) -> Any:
        return self._open(self.graph(), self._options(), stream)

    def open_for_any_size(self, stream: Stream) -> Any:
        """Slower at one size, but with no plans to make when the size changes."""
        return self._open(self.graph("Conv"), self._options(), stream)

    def open_for(self, shapes: Mapping[str, Shape], stream: Stream) -> Any:
        """For these shapes alone. It fails if any node would run on the CPU."""
        fixed = {name: ShapeRange.fixed(shape) for name, shape in shapes.items()}
        options = self._options()
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        return self._open(replace(self.request, shapes=fixed).onnx(self.half), options, stream)

    def _options(self) -> Any:
        options = session_options(self.ort, self.request)
        options.intra_op_num_threads = 1  # The CPU only works out shapes.
        return options

    def _open(self, graph: bytes, options: Any, stream: Stream | None) -> Any:
        complaints = _preload_cuda_libraries(self.ort)
        # Without TF32 it uses no tensor core for a convolution, not even for one in FP16.
        is_half = self.half or self.request.store.info.is_fp16
        settings = {"device_id": str(self.request.option.device_id), "use_tf32": str(int(is_half))}
        if is_half and self.has_one_size:  # Tensor cores read channels last. FP32 loses by it.
            settings["prefer_nhwc"] = "1"
        if stream is not None:
            settings["user_compute_stream"] = str(stream.handle)
        inner = create(self.ort, graph, options, CUDA, settings)
        if CUDA not in inner.get_providers():  # It falls back to the CPU without raising.
            raise BackendError(
                f"ONNX Runtime could not start its CUDA provider. {complaints[:300]}".strip(),
                f"It needs an NVIDIA GPU, CUDA and cuDNN. {install_hint('onnxruntime-gpu')}",
            )
        return inner


@cache
def _preload_cuda_libraries(ort: Any) -> str:
    """Load the CUDA libraries that pip installed. Returns ONNX Runtime's complaints."""
    ort.set_default_logger_severity(FATAL_ONLY)
    with redirect_stdout(io.StringIO()) as complaints:
        if hasattr(ort, "preload_dlls"):
            ort.preload_dlls()
    return " ".join(complaints.getvalue().split())
