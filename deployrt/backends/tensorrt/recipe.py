"""Everything that decides what engine gets built."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from deployrt.backends.base import LoadRequest
from deployrt.backends.tensorrt.profile import derive_profile
from deployrt.cuda.tensorrt import TensorRT
from deployrt.errors import BackendError
from deployrt.formats.store import ModelStore
from deployrt.graph.target import Target
from deployrt.option.backends import TrtOption
from deployrt.tensors import ShapeRange

# Raise one when an engine that an earlier build.py made from the same recipe will no longer do.
_BUILDER_REVISION, _RTX_BUILDER_REVISION = 1, 2


@dataclass(frozen=True)
class Recipe:
    library: TensorRT
    store: ModelStore
    option: TrtOption
    profile: dict[str, ShapeRange]
    target: Target
    precision: str  # "int8+fp16" has FP16 for the layers that are not quantised.
    gpu: str

    @cached_property
    def facts(self) -> dict[str, str]:
        """An engine is reused only when all of these are equal."""
        ranges = (f"{name} {r} (usually {list(r.opt)})" for name, r in self.profile.items())
        return {
            "network": self.store.graph_digest(self.target),
            "shapes": ", ".join(ranges),
            "precision": self.precision,
            "TensorRT version": self.library.version,
            "GPU": self.gpu,
            "workspace": str(self.option.max_workspace_size),
            "optimization level": str(self.option.optimization_level),
            "builder revision": str(
                _RTX_BUILDER_REVISION if self.library.is_rtx else _BUILDER_REVISION
            ),
        }


def make_recipe(request: LoadRequest, library: TensorRT, gpu: str) -> Recipe:
    option = request.option.trt_option
    half, quantised = request.option.asks_fp16(option), request.store.is_quantised
    if quantised and request.option.precision in ("fp32", "fp16"):
        raise BackendError(
            "TensorRT runs a quantised model in INT8 only",
            "For floats, use the model that it was made from.",
        )
    profile = derive_profile(request)
    lower_ops = ["DeformConv"]  # TensorRT's own is a plugin, which 8.5 and RTX lack.
    if not hasattr(library.trt, "INormalizationLayer"):
        lower_ops.append("LayerNormalization")
    target = Target(
        lower_ops=tuple(lower_ops),
        max_opset=17 if library.is_series_8 else None,
        # Casts would part quantised layers from their activations.
        half=half and not library.has_fp16_flag and not quantised,
        input_shapes=tuple((name, shapes.pattern) for name, shapes in profile.items()),
        old_sampler_modes=not library.is_series_8,
        symmetric_int8=quantised,
        gains_apart=quantised and library.is_series_8,
    )
    precision = "fp16" if half or request.store.info.is_fp16 else "fp32"
    if quantised:
        precision = "int8+fp16" if half and library.has_fp16_flag else "int8"
    return Recipe(library, request.store, option, profile, target, precision, gpu)
