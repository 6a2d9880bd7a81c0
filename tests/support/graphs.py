"""Small ONNX graphs, and comparing a changed graph with the untouched one on ONNX Runtime."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from hypothesis import settings

from deployrt.errors import BackendError
from deployrt.extras import require
from deployrt.graph.adapt import adapt
from deployrt.graph.serialize import to_bytes
from deployrt.graph.target import Target


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


def noise(*shape, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), np.float32)


def declared(name, shape, kind="float"):
    """An input or output in ONNX's text syntax. None is an open dimension."""
    return f"{kind}[{','.join('?' if size is None else str(size) for size in shape)}] {name}"


def parse(text, opset=13, **initializers):
    """A model from the text of its graph, such as "(float[2] x) => (float[2] y) {y = Abs(x)}"."""
    version = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)])
    custom = ', "custom": 1' if "custom." in text else ""
    header = f'<ir_version: {max(version, 4)}, opset_import: ["": {opset}{custom}]>'
    model = onnx.parser.parse_model(f"{header} main {text}")
    for name, data in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(data), name))
    return model


def run(model, feeds):
    """Run a model, given in any form, with none of ONNX Runtime's own rewriting."""
    try:
        ort = require("onnxruntime", "onnxruntime")
    except BackendError as error:
        pytest.skip(str(error))
    if isinstance(model, ir.Model):
        model = to_bytes(model)
    elif isinstance(model, onnx.ModelProto):
        model = model.SerializeToString()
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    source = model if isinstance(model, bytes) else str(model)
    return ort.InferenceSession(source, options, ["CPUExecutionProvider"]).run(None, feeds)


def load(proto):
    return ir.from_proto(onnx.load_from_string(proto.SerializeToString()))


def adapted(proto, **target):
    """The adapted model, after checking that it is valid and has the same inputs and outputs."""
    model = adapt(load(proto), Target(**target))
    result = onnx.load_from_string(to_bytes(model))
    onnx.checker.check_model(result, full_check=True)
    assert _interface(result) == _interface(proto)
    return model


def _interface(proto):
    weights = {tensor.name for tensor in proto.graph.initializer}
    inputs = [value for value in proto.graph.input if value.name not in weights]
    return [(v.name, v.type.tensor_type.elem_type) for v in (*inputs, *proto.graph.output)]


def assert_same_outputs(changed, untouched, feeds, tolerance=1e-5):
    for actual, expected in zip(run(changed, feeds), run(untouched, feeds), strict=True):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def op_types(model):
    return [node.op_type for node in model.graph.all_nodes()]
