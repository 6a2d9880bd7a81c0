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
    "add_n": _as("sum"),
    "affine_channel": _as("affine_channel", "X Scale Bias"),
    "all": _reduce("reduce_all"),
    "amax": _reduce("reduce_max"),
    "amin": _reduce("reduce_min"),
    "any": _reduce("reduce_any"),
    "arange": _as("range", "Start End Step"),
    "argmax": _as("arg_max", "X axis"),
    "argmin": _as("arg_min", "X axis"),
    "argsort": _as("argsort", "X", "Out Indices"),
    "batch_norm": _as("batch_norm", "X Mean Variance Scale Bias", "Y", data_format="data_layout"),
    "bicubic_interp": _resize("bicubic_interp_v2"),
    "bilinear_interp": _resize("bilinear_interp_v2"),
    "clip": _as("clip", "X min max"),
    "concat": _as("concat", "X axis"),
    "conv2d": _as("conv2d", "Input Filter", "Output"),
    "conv2d_transpose": _as("conv2d_transpose", "Input Filter output_size", "Output"),
    "cumsum": _as("cumsum", "X axis"),
    "deformable_conv": _as("deformable_conv", "Input Offset Filter Mask", "Output"),
    "depthwise_conv2d": _as("depthwise_conv2d", "Input Filter", "Output"),
    "divide": _as("elementwise_div", "X Y"),
    "dropout": _as(
        "dropout", "X Seed dropout_prob", p="dropout_prob", mode="dropout_implementation"
    ),
    "einsum": _as("einsum", "Operands"),
    "embedding": _as("lookup_table_v2", "Ids W"),
    "expand": _as("expand_v2", "X shape"),
    "expand_as": _as("expand_as_v2", "X Y"),
    "flatten": _as("flatten_contiguous_range"),
    "floor_divide": _as("elementwise_floordiv", "X Y"),
    "full": _as("fill_constant"),
    "full_batch_size_like": _as("fill_constant_batch_size_like", "Input"),
    "full_int_array": _as("assign_value", value="values"),
    "full_like": _as("fill_any_like", "X value"),
    "full_with_tensor": _as("fill_constant", "value shape"),
    "gather": _as("gather", "X Index axis"),
    "gather_nd": _as("gather_nd", "X Index"),
    "grid_sample": _as("grid_sampler", "X Grid", "Output"),
    "group_norm": _as("group_norm", "X Scale Bias", "Y", data_format="data_layout"),
    "hardsigmoid": _as("hard_sigmoid"),
    "hardswish": _as("hard_swish"),
    "hardtanh": _as("brelu"),
    "index_sample": _as("index_sample", "X Index"),
    "index_select": _as("index_select", "X Index", axis="dim"),
    "instance_norm": _as("instance_norm", "X Scale Bias", "Y"),
    "layer_norm": _as("layer_norm", "X Scale Bias", "Y"),
    "leaky_relu": _as("leaky_relu", negative_slope="alpha"),
    "linear_interp": _resize("linear_interp_v2"),
    "linspace": _as("linspace", "Start Stop Num"),
    "matmul": _as("matmul_v2", "X Y", transpose_x="trans_x", transpose_y="trans_y"),
    "matrix_nms": _as("matrix_nms", "BBoxes Scores", "Out Index RoisNum"),
    "max": _reduce("reduce_max"),
    "max_pool2d_with_index": _as("max_pool2d_with_index", kernel_size="ksize"),
    "maximum": _as("elementwise_max", "X Y"),
    "mean": _reduce("reduce_mean"),
    "min": _reduce("reduce_min"),
    "minimum": _as("elementwise_min", "X Y"),
    "multiclass_nms3": _as("multiclass_nms3", "BBoxes Scores RoisNum", "Out Index NmsRoisNum"),
    "multiply": _as("elementwise_mul", "X Y"),
    "nearest_interp": _resize("nearest_interp_v2"),
    "nonzero": _as("where_index", "Condition"),
    "numel": _as("size", "Input"),
    "one_hot": _as("one_hot_v2", "X depth"),
    "pad": _as("pad", "X pad_value"),
    "pad3d": _as("pad3d", "X paddings", pad_value="value"),
    "pool2d": _as("pool2d", "X ksize"),
    "pow": _as("pow", y="factor"),
    "prelu": _as("prelu", "X Alpha"),
    "prior_box": _as("prior_box", "Input Image", "Boxes Variances"),
    "prod": _reduce("reduce_prod"),
    "remainder": _as("elementwise_mod", "X Y"),
    "reshape": _as("reshape2", "X shape"),
    "rnn": _as("rnn", "Input PreState WeightList SequenceLength", "Out DropoutState State"),
    "roll": _as("roll", "X shifts"),
    "scale": _as("scale", "X scale"),
    "set_value": _as("set_value", "Input starts ends steps"),
    "set_value_with_tensor": _as("set_value", "Input ValueTensor starts ends steps"),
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
    "take_along_axis": _as("take_along_axis", "Input Index", "Result", axis="Axis"),
    "tile": _as("tile", "X repeat_times"),
    "topk": _as("top_k_v2", "X k", "Out Indices"),
    "transpose": _as("transpose2", perm="axis"),
    "unsqueeze": _as("unsqueeze2", "X axes"),
    "unstack": _as("unstack", "X", "Y"),
    "where": _as("where", "Condition X Y"),
    "yolo_box": _as("yolo_box", "X ImgSize", "Boxes Scores"),
}
_SIGNATURES["sync_batch_norm"] = _SIGNATURES["batch_norm"]
_SIGNATURES["depthwise_conv2d_transpose"] = _SIGNATURES["conv2d_transpose"]


def signature(name: str) -> Signature:
    """An operator that is not listed keeps its name, takes X and perhaps Y, and gives Out."""
    return _SIGNATURES.get(name) or _as(name, "X Y")
