"""Where OpenVINO's integer arithmetic is not ONNX's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from deployrt.errors import BackendError
from deployrt.extras import install_hint, require
from deployrt.graph.target import FURTHER_PART, INT8_HAZARD_KEY

_LAYERS = ("Convolution", "Deconvolution", "FullyConnected", "MatMul")
_CURE = f"ONNX Runtime has 64: choose it with use_ort_backend(). {install_hint('onnxruntime')}"


def needs_floats(core: Any, network: Any) -> bool:
    """Whether the quantised layers would give wrong values if they were computed in integers."""
    path = ["framework", INT8_HAZARD_KEY]
    hazard = network.get_rt_info(path).astype(str) if network.has_rt_info(path) else None
    return hazard == "signed" or (hazard == "wide" and _saturates(core))


@cache
def _saturates(core: Any) -> bool:
    """Without VNNI, pairs of 8-bit products are added in 16 bits. Flags are not told everywhere."""
    openvino, op = require("openvino", None), require("openvino.opset13", None)
    shape, low, high = (1, 16, 4, 4), np.float32(0), np.float32(255)
    image = op.parameter(shape, np.float32)
    levels = op.constant(np.full((16, 16, 1, 1), 127, np.int8))
    weights = op.multiply(op.convert(levels, np.float32), np.float32(0.5))
    quantised = op.fake_quantize(image, low, high, low, high, 256)
    total = op.convolution(quantised, weights, [1, 1], [0, 0], [0, 0], [1, 1])
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    compiled = core.compile_model(openvino.Model([total], [image]), "CPU", settings)
    return not np.allclose(compiled(np.full(shape, high))[0], 16 * 255 * 127 * 0.5, rtol=1e-3)


def count_layers(compiled: Any, *types: str) -> int:
    """The layers with weights that really compute in one of these types. What they read tells it:
    ``runtimePrecision`` says i8 also for a layer in floats that only stores its weights so."""
    layers = compiled.get_runtime_model().get_ops()
    reads = (one.get_input_element_type(0) for one in layers if _is_layer(one.get_rt_info()))
    return sum(one.get_type_name() in types for one in reads)


def _is_layer(facts: Any) -> bool:
    kind, names = (facts[key].astype(str) for key in ("layerType", "originalLayersNames"))
    return kind in _LAYERS and FURTHER_PART not in names


def keep_order_of_ties(network: Any) -> None:
    """ONNX takes the first of equal values. That is slower, so only where it is an output."""
    for result in network.get_results():
        source = result.input_value(0)
        while source.get_node().get_type_name() in ("Convert", "Reshape", "Squeeze", "Unsqueeze"):
            source = source.get_node().input_value(0)
        node = source.get_node()
        is_ranking = node.get_type_name() == "TopK" and source.get_index() == 1
        if is_ranking and node.get_attributes()["sort"] == "value":
            node.set_attribute("stable", True)


def refuse_int64_results(network: Any) -> None:
    """Refuse a network that works out int64 outputs from int64 inputs, which may well be large."""
    pending = [port for port in network.inputs if is_int64(port)]
    seen = set()
    while pending:
        for reader in pending.pop().get_target_inputs():
            node = reader.get_node()
            if node.get_type_name() == "Result":
                raise BackendError("OpenVINO computes the model's int64 outputs in 32 bits", _CURE)
            if node.name not in seen and node.get_type_name() != "ShapeOf":
                seen.add(node.name)
                pending += filter(is_int64, node.outputs())


def check_fit_int32(feeds: Mapping[str, np.ndarray], names: Sequence[str]) -> None:
    for name in names:
        if not np.array_equal(feeds[name], feeds[name].astype(np.int32)):
            raise BackendError(f"Input {name!r} has values beyond OpenVINO's 32 bits", _CURE)


def is_int64(port: Any) -> bool:
    return bool(port.get_element_type().get_type_name() == "i64")
