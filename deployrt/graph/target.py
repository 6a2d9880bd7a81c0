"""What a consumer of an ONNX graph needs of it."""

from __future__ import annotations

from dataclasses import dataclass

from deployrt.tensors import Shape

PRECISION_KEY = "deployrt.precision"  # In the metadata_props of an export.
# In those of a quantised graph for OpenVINO: "wide" if a product's factors take all 8 bits, and
# "signed" if int8 activations remain beside a Concat. For TensorRT: "coarser" if ranges had to
# be widened to lie around 0.
INT8_HAZARD_KEY = "deployrt.int8_hazard"
GAINS_KEY = "deployrt.gains_apart"  # In those of a graph that ``gains_apart`` has changed.
FURTHER_PART = "/further part"  # In the name of a node that is no layer of its own.


@dataclass(frozen=True)
class Target:
    """Plain data, so that it can be part of a cache key without loading any graph library."""

    # Operators to replace by standard ones, such as DeformConv, GridSample and HardSwish.
    lower_ops: tuple[str, ...] = ()
    max_opset: int | None = None
    # Compute in FP16 wherever that is safe. Inputs, outputs, box decoding and sampling
    # coordinates keep their precision.
    half: bool = False
    # Sizes to fix, by input name. -1 leaves a dimension as it is.
    input_shapes: tuple[tuple[str, Shape], ...] = ()
    # The consumer holds a run to the outputs' declared sizes, which may be those of one input size.
    open_outputs: bool = False
    # The consumer keeps each pixel's channels together, so avoid steps that part or reorder them.
    channels_last: bool = False
    # The consumer misreads the names that GridSample's modes have had since opset 20. So a graph
    # with a GridSample stops at opset 19.
    old_sampler_modes: bool = False
    # Rewrite or refuse what OpenVINO runs to wrong values. Other graphs are left as they are.
    for_openvino: bool = False
    # Rewrite quantised layers into the forms that these run in integers.
    symmetric_int8: bool = False  # TensorRT
    gains_apart: bool = False  # For TensorRT 8: no factor for each channel before a quantiser.
    unsigned_int8: bool = False  # ONNX Runtime on the CPU
    part: str = ""  # "body" is the learned layers alone, and "tail" the decoding after them.
