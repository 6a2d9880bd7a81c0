"""Running and building a source's graph directly, and writing small ONNX files."""

from importlib.util import find_spec

import onnx
import onnx.parser
import onnx_ir as ir
import pytest

from deployrt.extras import require
from deployrt.formats.store import ModelStore
from deployrt.graph.target import Target

CPU_BACKENDS = [
    pytest.param(name, marks=pytest.mark.skipif(not find_spec(name), reason=f"needs {name}"))
    for name in ("openvino", "onnxruntime")
]


def need(module):
    if find_spec(module) is None:
        pytest.skip(f"{module} is not installed")
    return require(module, None)


def run_source(source, **feeds):
    proto = ir.to_proto(source.to_onnx())
    onnx.checker.check_model(proto, full_check=True)
    return run_onnx(proto, **feeds)


def run_onnx(proto, **feeds):
    runtime = need("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(
        proto.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return session.run(None, feeds)


def assert_tensorrt_rtx_builds(source, shapes=None, half=False):
    """``shapes`` are the smallest, usual and largest of the only input. No GPU is needed."""
    trt = need("tensorrt_rtx")
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network()
    parser = trt.OnnxParser(network, logger)
    assert parser.parse(ModelStore(source).onnx(Target(half=half))), parser.get_error(0)
    config = builder.create_builder_config()
    if shapes:
        profile = builder.create_optimization_profile()
        profile.set_shape(network.get_input(0).name, *shapes)
        config.add_optimization_profile(profile)
    assert builder.build_serialized_network(network, config) is not None


def parse(text, **metadata):
    proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> {text}')
    onnx.helper.set_model_props(proto, metadata)
    return proto


def save(proto, path):
    path.write_bytes(proto.SerializeToString())
    return path
