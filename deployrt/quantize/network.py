"""The float network that is quantised, and running variants of it."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from deployrt.backends.base import LoadRequest
from deployrt.backends.ort.session import create, session_options
from deployrt.errors import UnsupportedModelError
from deployrt.extras import require
from deployrt.graph.adapt import adapt
from deployrt.graph.editing import constant_tensor, input_at, is_op, opset_of
from deployrt.graph.precision import is_learned, precision_of
from deployrt.graph.serialize import to_bytes
from deployrt.graph.target import Target
from deployrt.option import RuntimeOption
from deployrt.vision.pipeline.inputs import Inputs
from deployrt.vision.pipeline.picture import Picture
from deployrt.vision.pipeline.spec import ModelSpec

_OPSET = 13  # The first with a scale for each channel.


class FloatNetwork:
    def __init__(self, spec: ModelSpec, option: RuntimeOption) -> None:
        self.spec, self._option, self._inputs = spec, option, Inputs(spec)
        name = spec.store.source.name
        shapes = tuple((n, (-1, *known.pattern[1:])) for n, known in self._inputs.ranges().items())
        model = adapt(_from_opset_13(spec), Target(("DeformConv",), input_shapes=shapes))
        if precision_of(model) != "fp32" or spec.store.info.is_fp16:
            raise UnsupportedModelError(f"{name} is in FP16. Quantise its FP32 export.")
        self._graph = to_bytes(model)
        self.layers = [str(node.name) for node in model.graph if _gains_by_integers(node)]
        if not self.layers:
            raise UnsupportedModelError(f"{name} has no convolution that could be quantised")

    def copy(self) -> tuple[ir.Model, dict[str, ir.Node]]:
        """A graph to change, and the nodes of its ``layers``."""
        model = ir.from_proto(onnx.load_from_string(self._graph))
        nodes = {node.name: node for node in model.graph}
        return model, {name: nodes[name] for name in self.layers}

    def open(self, model: ir.Model) -> Any:
        """A session of ONNX Runtime, which computes any quantised layers in floats."""
        ort = require("onnxruntime", "quantize")
        options = session_options(ort, LoadRequest(self.spec.store, self._option))
        options.add_session_config_entry("session.disable_quant_qdq", "1")
        return create(ort, to_bytes(model), options, "CPUExecutionProvider", {})

    def feeds(self, picture: Picture) -> dict[str, np.ndarray]:
        """By the model's own preprocessing. Copies fill a batch of a fixed size."""
        image, geometry = self._inputs.image, picture.geometry
        batch = max(image.shape[0], 1)
        tensor = np.empty(self._inputs.shapes(batch, geometry.canvas)[image.name], image.dtype)
        self.spec.preprocessing.run(picture.pixels, tensor[0])
        tensor[1:] = tensor[0]
        sizes = {
            one.name: np.array([getattr(geometry, one.name)] * batch, one.dtype)
            for one in self._inputs.sizes
        }
        return {image.name: tensor, **sizes}


def _gains_by_integers(node: ir.Node) -> bool:
    """A depthwise convolution is no quicker in INT8, is the most sensitive to it, and fails to
    build on TensorRT 8."""
    if not is_op(node, "Conv") or not is_learned(node):
        return False
    weights, bias = constant_tensor(node.inputs[1]), input_at(node, 2)
    if weights is None or (bias is not None and constant_tensor(bias) is None):
        return False
    return len(weights.shape) == 4 and weights.shape[1] != 1


def _from_opset_13(spec: ModelSpec) -> ir.Model:
    model = spec.store.source.to_onnx()
    if opset_of(model) >= _OPSET:
        return model
    try:
        return ir.from_proto(onnx.version_converter.convert_version(ir.to_proto(model), _OPSET))
    except (RuntimeError, onnx.version_converter.ConvertError) as error:
        raise UnsupportedModelError(
            f"{spec.store.source.name} has opset {opset_of(model)}, and INT8 needs {_OPSET}: "
            f"{error}. Export it at a later opset."
        ) from error
