"""Paddle 3's operators under the names that they have in the .pdmodel format.

Paddle 3 gives inputs and outputs by position, and turned many attributes into inputs. Such an
input goes by the name of the attribute that it replaces.
"""

from __future__ import annotations

from typing import NamedTuple


class Signature(NamedTuple):
    type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, str]  # Only those whose names differ.


def _as(type: str, inputs: str = "X", outputs: str = "Out", **attributes: str) -> Signature:
    return Signature(type, tuple(inputs.split()), tuple(outputs.split()), attributes)


def _resize(type: str) -> Signature:
    return _as(type, "X OutSize SizeTensor Scale", data_format="data_layout")


def _reduce(type: str) -> Signature:
    return _as(type, "X dim", axis="dim", keepdim="keep_dim")


_SIGNATURES = {
    "add": _as("elementwise_add", "X Y"),
    "arange": _as("range", "Start End Step"),
    "batch_norm": _as("batch_norm", "X Mean Variance Scale Bias", "Y", data_format="data_layout"),
    "bicubic_interp": _resize("bicubic_interp_v2"),
    "bilinear_interp": _resize("bilinear_interp_v2"),
    "clip": _as("clip", "X min max"),
    "concat": _as("concat", "X axis"),
    "conv2d": _as("conv2d", "Input Filter", "Output"),
    "deformable_conv": _as("deformable_conv", "Input Offset Filter Mask", "Output"),
    "depthwise_conv2d": _as("depthwise_conv2d", "Input Filter", "Output"),
    "divide": _as("elementwise_div", "X Y"),
    "dropout": _as(
        "dropout", "X Seed dropout_prob", p="dropout_prob", mode="dropout_implementation"
    ),
    "expand": _as("expand_v2", "X shape"),
    "flatten": _as("flatten_contiguous_range"),
    "full": _as("fill_constant"),
    "full_batch_size_like": _as("fill_constant_batch_size_like", "Input"),
    "full_int_array": _as("assign_value", value="values"),
    "full_like": _as("fill_any_like", "X value"),
    "full_with_tensor": _as("fill_constant", "value shape"),
    "gather_nd": _as("gather_nd", "X Index"),
    "hardsigmoid": _as("hard_sigmoid"),
    "hardswish": _as("hard_swish"),
    "leaky_relu": _as("leaky_relu", negative_slope="alpha"),
    "matmul": _as("matmul_v2", "X Y", transpose_x="trans_x", transpose_y="trans_y"),
    "matrix_nms": _as("matrix_nms", "BBoxes Scores", "Out Index RoisNum"),
    "max": _reduce("reduce_max"),
    "maximum": _as("elementwise_max", "X Y"),
    "mean": _reduce("reduce_mean"),
    "min": _reduce("reduce_min"),
    "minimum": _as("elementwise_min", "X Y"),
    "multiclass_nms3": _as("multiclass_nms3", "BBoxes Scores RoisNum", "Out Index NmsRoisNum"),
    "multiply": _as("elementwise_mul", "X Y"),
    "nearest_interp": _resize("nearest_interp_v2"),
    "nonzero": _as("where_index", "Condition"),
    "pool2d": _as("pool2d", "X ksize"),
    "pow": _as("pow", y="factor"),
    "reshape": _as("reshape2", "X shape"),
    "scale": _as("scale", "X scale"),
    "shape": _as("shape", "Input"),
    "shape64": _as("shape", "Input"),
    "slice": _as("slice", "Input starts ends"),
    "split": _as("split", "X sections axis"),
    "split_with_num": _as("split", "X axis"),
    "squeeze": _as("squeeze2", "X axes"),
    "stack": _as("stack", "X", "Y"),
    "strided_slice": _as("strided_slice", "Input starts ends strides"),
    "subtract": _as("elementwise_sub", "X Y"),
    "sum": _reduce("reduce_sum"),
    "tile": _as("tile", "X repeat_times"),
    "transpose": _as("transpose2", perm="axis"),
    "unsqueeze": _as("unsqueeze2", "X axes"),
    "yolo_box": _as("yolo_box", "X ImgSize", "Boxes Scores"),
}
_SIGNATURES["sync_batch_norm"] = _SIGNATURES["batch_norm"]


def signature(name: str) -> Signature:
    """An operator that is not listed keeps its name, takes X and perhaps Y, and gives Out."""
    return _SIGNATURES.get(name) or _as(name, "X Y")
