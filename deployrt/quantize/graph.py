"""The quantised graph, written by onnxruntime's quantiser."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common

from deployrt.extras import require
from deployrt.graph.editing import Builder, set_input
from deployrt.graph.target import PRECISION_KEY
from deployrt.quantize.calibration import LEVELS
from deployrt.quantize.network import FloatNetwork
from deployrt.quantize.rounding import RoundedLayer


def quantised_graph(network: FloatNetwork, rounded: Mapping[str, RoundedLayer]) -> ir.Model:
    """Only what these layers read is rounded. Their results, and so the decoding, stay floats."""
    model, nodes = network.copy()
    lifted: dict[ir.Value, ir.Value] = {}
    steps = {}
    for name, layer in rounded.items():
        node = nodes[name]
        build, read = Builder(model, node), node.inputs[0]
        assert read is not None
        # A tensor of their own, or the quantiser would round it for its other readers too.
        if read not in lifted:
            has_gains = (layer.gains != 1).any()
            lifted[read] = build("Mul", read, layer.gains) if has_gains else build("Identity", read)
            lifted[read].type = ir.TensorType(ir.DataType.FLOAT)
        set_input(node, 0, lifted[read])
        set_input(node, 1, build.constant(layer.weights, "weights"))
        set_input(node, 2, build.constant(layer.bias, "bias"))
        steps[str(lifted[read].name)] = layer.step
    common.RemoveUnusedNodesPass()(model)
    model = ir.from_proto(_with_quantisers(ir.to_proto(model), list(rounded), steps))
    model.graph.sort()
    model.metadata_props.pop("onnx.infer", None)
    model.metadata_props[PRECISION_KEY] = "int8"
    return model


def _with_quantisers(
    proto: onnx.ModelProto, layers: list[str], steps: Mapping[str, np.float32]
) -> onnx.ModelProto:
    tools = require("onnxruntime.quantization", "quantize")
    # Types are known already. Unmarked, the model would go through a file to infer them.
    tools.quant_utils.add_infer_metadata(proto)
    reaches = {name: np.array(step * LEVELS, np.float32) for name, step in steps.items()}
    ranges = {
        n: tools.calibrate.TensorData(lowest=np.array(-r), highest=r) for n, r in reaches.items()
    }
    # TensorRT takes only int8 around 0, and no int32 bias.
    settings = {
        "ActivationSymmetric": True,
        "QuantizeBias": False,
        "OpTypesToExcludeOutputQuantization": ["Conv"],
    }
    quantiser = tools.QDQQuantizer(
        proto,
        per_channel=True,
        reduce_range=True,
        weight_qType=tools.QuantType.QInt8,
        activation_qType=tools.QuantType.QInt8,
        tensors_range=ranges,
        nodes_to_quantize=layers,
        nodes_to_exclude=[],
        op_types_to_quantize=["Conv"],
        extra_options=settings,
    )
    quantised: onnx.ModelProto = quantiser.quantize_model()
    return quantised
